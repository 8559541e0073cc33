"""``python -m gpuevo``."""

from gpuevo.app.cli import main

main()
