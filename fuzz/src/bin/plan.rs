//! A plan file. One that loads must be the same plan after it is written back.

#![no_main]

use tapproof_loader::{NoFiles, Options, load, to_yaml};

libfuzzer_sys::fuzz_target!(|saved: &[u8]| {
    let read = |bytes| load("plan.yaml", bytes, &Options::default(), &NoFiles).map_err(|error| error.to_string());
    let Ok(plan) = read(saved) else { return };
    let written = to_yaml(&plan);
    assert_eq!(read(written.as_bytes()), Ok(plan), "{written}");
});
