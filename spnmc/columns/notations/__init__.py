"""How a quantity is written: as a plain number, an amount with a sign or unit, a date or a time."""
