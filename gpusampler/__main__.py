from gpusampler.cli import main

main()
