from toy_fixtures import cli, fit, refused, toy_folder  # noqa: F401
