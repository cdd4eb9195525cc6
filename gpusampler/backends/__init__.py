"""The back ends: all work that grows with runners or with leapfrog steps."""
