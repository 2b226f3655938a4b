"""The kinds of column, one to a file. To add one, subclass `Column` or `Ordered`, and list it here."""

from spnmc.columns.column import Column
from spnmc.columns.kinds.affine import Affine
from spnmc.columns.kinds.binary import Binary
from spnmc.columns.kinds.calendar import Calendar
from spnmc.columns.kinds.categorical import Categorical
from spnmc.columns.kinds.ignored import Ignored
from spnmc.columns.kinds.number import Number
from spnmc.columns.kinds.ordinal import Ordinal
from spnmc.columns.kinds.tiers import Tiers

# A column is the first of these that `infer` finds it to be.
KINDS: list[type[Column]] = [Ignored, Binary, Tiers, Categorical, Calendar, Number, Ordinal, Affine]
