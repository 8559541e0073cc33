"""Drawing a table's sample of rows while they are coded, in the same way however many processes hold them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from gpuevo.bitmaps import layout
from gpuevo.bitmaps.index import CodedRows, ShardShape
from gpuevo.engine.hosts import gather_from_hosts, host_number
from gpuevo.tables.encoding import Piece


class _Drawn(NamedTuple):
    """Some sampled rows of one class, and their indices among that class's sampled rows."""

    label: int
    indices: np.ndarray
    rows: CodedRows


class Draw:
    """Keeps the sampled rows of the pieces that pass through it. `by_host` has each process's rows of each class.

    Each class is sampled in proportion to its weight, and with at least `least` rows. A small table is taken whole.

    Attributes:
        shape: Of the sample, which is known before any row is read.
        expansion: For each class, how many rows a sampled one stands for.
        checksum: Of all the rows that have passed.
    """

    def __init__(
        self, by_host: np.ndarray, class_weight: np.ndarray, least: int, columns: int, pad: bool, mesh: Mesh | None
    ) -> None:
        class_rows = by_host.sum(axis=0)
        self._whole, self._columns, self._mesh = class_rows.sum() <= layout.OWN_SAMPLE_ROWS, columns, mesh
        ranks = list(map(np.arange, class_rows)) if self._whole else _sampled_ranks(class_rows, class_weight, least)
        earlier = by_host[: host_number(mesh)].sum(axis=0)
        self._ranks = [each - before for each, before in zip(ranks, earlier, strict=True)]
        self._sizes = np.array([len(each) for each in ranks])
        self._drawn: list[_Drawn] = []
        blocks, words = layout.block_shape(int(self._sizes.sum()), len(ranks), columns, pad and self._whole)
        self.shape, self.expansion = ShardShape(1, blocks, words), class_rows / np.maximum(self._sizes, 1)
        self.checksum = 0

    def by_class(self, pieces: Iterable[Piece]) -> Iterator[list[CodedRows]]:
        """Yield each of this process's `pieces` as a run of rows for each class."""
        seen = np.zeros(len(self._ranks), int)
        for codes, origin, sizes, checksum in pieces:
            ends = np.cumsum(sizes)
            runs = [CodedRows(codes, origin).cut(end - size, end) for end, size in zip(ends, sizes, strict=True)]
            for label, coded in enumerate(runs):
                within = self._ranks[label] - seen[label]
                if len(indices := np.flatnonzero((within >= 0) & (within < sizes[label]))):
                    rows = CodedRows(coded.codes[:, within[indices]], coded.origin[within[indices]])
                    self._drawn.append(_Drawn(label, indices, rows))
            seen += sizes
            self.checksum += checksum
            yield runs

    def laid_out(self) -> tuple[CodedRows, np.ndarray]:
        """Return the rows that all processes drew, as one batch, and the class of each of its blocks."""
        sizes = self._sizes
        starts, labels = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        codes, origin = np.zeros((self._columns, len(labels)), np.uint16), np.zeros(len(labels), np.int32)
        for label, indices, coded in (each for host in gather_from_hosts(self._mesh, self._drawn) for each in host):
            codes[: len(coded.codes), starts[label] + indices], origin[starts[label] + indices] = coded
        order = np.argsort(origin) if self._whole else np.arange(len(origin))
        positions, block_class = layout.arrange(labels[order], self.shape.blocks, self.shape.words, self._whole)
        rows = order[positions]
        return CodedRows(codes[:, rows], np.where(positions >= 0, origin[rows], -1)), block_class


def _sampled_ranks(class_rows: np.ndarray, class_weight: np.ndarray, least: int) -> list[np.ndarray]:
    """Return the sampled rows of each class by their ranks within it, which do not depend on who holds them."""
    rng = np.random.default_rng(0)
    weight = class_rows * class_weight.astype(np.float64)
    wanted = (layout.SAMPLE_ROWS * weight / max(weight.sum(), 1e-30)).astype(int)
    counts = np.minimum(np.maximum(wanted, least), class_rows)
    return [rng.choice(rows, count, False) for rows, count in zip(class_rows, counts, strict=True)]
