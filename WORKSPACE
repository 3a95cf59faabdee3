workspace(name = "aric")
