# Third-party packages come from the interpreter: run `make install` and activate .venv first.

package(default_visibility = ["//visibility:public"])

py_library(
    name = "configs",
    srcs = ["configs/aric_configs/__init__.py"],
    data = glob(["configs/**/*.yaml"]),
    imports = ["configs"],
)

py_library(
    name = "aric_jax",
    srcs = glob(["aric_jax/**/*.py"]),
    data = glob(["aric_jax/**/*.html"]),
    imports = ["."],
    deps = [":configs"],
)

py_library(
    name = "aric_perception",
    srcs = glob(["perception/aric_perception/**/*.py"]),
    imports = ["perception"],
    deps = [":aric_jax"],
)

py_library(
    name = "aric_robot",
    srcs = glob(["robot/aric_robot/**/*.py"]),
    data = glob(["robot/aric_robot/**/*.html", "robot/aric_robot/*.jinja"]),
    imports = ["robot"],
    deps = [":aric_perception"],
)

py_library(
    name = "aric_benchmarks",
    srcs = glob(["benchmarks/aric_benchmarks/*.py"]),
    imports = ["benchmarks"],
    deps = [":aric_robot"],
)

py_library(
    name = "aric_launch",
    srcs = glob(["launch/aric_launch/**/*.py"]),
    data = glob(["launch/aric_launch/**/*.html"]),
    imports = ["launch"],
    deps = [
        ":aric_benchmarks",
        ":aric_jax",
        ":aric_robot",
    ],
)

py_binary(
    name = "aric",
    srcs = ["launch/aric_launch/__main__.py"],
    main = "launch/aric_launch/__main__.py",
    deps = [":aric_launch"],
)

[
    py_test(
        name = area + "_test",
        size = "large",
        srcs = ["tests/__main__.py", "tests/conftest.py"] + glob(["tests/%s/*.py" % area]),
        args = ["tests/" + area],
        data = ["pyproject.toml"] + glob(["examples/*.py"]) + glob(["tests/%s/stored/**" % area], allow_empty = True),
        main = "tests/__main__.py",
        deps = [":aric_launch"],
    )
    for area in ["assets", "benchmarks", "demos", "formats", "launch", "learn", "perception", "reward", "robot", "sim", "sysid", "tasks"]
]
