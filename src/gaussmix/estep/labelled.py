"""The E-step for `LabelledRows`. Summaries add, so each class is read as a source of its own."""

from gaussmix.data.rows.base import Rows
from gaussmix.data.rows.labelled import LabelledRows
from gaussmix.estep.base import Totals
from gaussmix.estep.missing import MissingValues


class Labelled(MissingValues):
    def read(self, rows: Rows) -> Totals:
        assert isinstance(rows, LabelledRows)
        found = []
        for part, low, high in rows.parts:
            spans = self.models.spans.copy()
            spans[:, 1:] = spans[:, 1:2] + [low, high]
            cost = self.models.cost * (high - low) / self.models.most_components
            found.append(MissingValues(part, self.models._replace(spans=spans, cost=cost, may_pool=False)).read(part))
        first, *others = found
        for totals in others:
            first.sums.array[:] += totals.sums.array
            first.by_model[:] += totals.by_model
        return first
