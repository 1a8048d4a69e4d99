//! A bundle's zip. Few inputs keep a sound signature, so `verdict` has what lies behind it.

#![no_main]

libfuzzer_sys::fuzz_target!(|zip: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, zip).unwrap();
    let _ = tapproof_store::bundle::verify(file.path(), &Default::default()).map_err(|error| error.to_string());
});
