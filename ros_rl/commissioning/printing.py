"""The calibration board as a printable PDF."""

import io

from PIL import Image

from ros_rl.perception.board import Board

_SQUARE_PX = 300
_INCH_M = 0.0254
_BORDER_M = 0.005  # for the printer's own margin


def board_pdf(board: Board) -> bytes:
    """Return a one-page PDF of the board, which is true to size when it is printed at 100 %."""
    pattern, border_px = Image.fromarray(board.picture(_SQUARE_PX)), round(_BORDER_M / board.square_m * _SQUARE_PX)
    page = Image.new("L", (pattern.width + 2 * border_px, pattern.height + 2 * border_px), 255)
    page.paste(pattern, (border_px, border_px))
    file = io.BytesIO()
    page.convert("1").save(file, "PDF", creator="ros_rl", resolution=_SQUARE_PX * _INCH_M / board.square_m)
    return file.getvalue()
