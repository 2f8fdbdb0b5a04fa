"""One module or folder for each benchmark and audit. `registry` names them."""
