//! Desktop apps, through the accessibility tree and real input.
