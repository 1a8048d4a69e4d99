//! What every driver implements, and the suite that checks it.
