"""Bazel's way into pytest."""

import sys

import pytest

sys.exit(pytest.main(sys.argv[1:]))
