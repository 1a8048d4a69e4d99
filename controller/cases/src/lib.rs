//! Response tests: cases, lanes, sweeps and their reports.
