# Sends this checkout to every node. The libraries belong in the nodes' image: torch installs too slowly here.
working_dir: .
py_modules: [src/longnote]
