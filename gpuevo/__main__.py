"""``python -m gpuevo``."""

from gpuevo.app.cli import main_as_process

main_as_process()
