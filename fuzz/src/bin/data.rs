//! The CSV file of a plan's `data`. A byte order mark and Windows line endings must not change what is read.

#![no_main]

use tapproof_fuzz::OneFile;
use tapproof_loader::{Options, load_all};

const PLAN: &[u8] = b"platform: mock\ndata: rows.csv\nsteps:\n  - input_text: '${name}'\n";

libfuzzer_sys::fuzz_target!(|saved: &[u8]| {
    let read = |bytes: &[u8]| {
        load_all("plan.yaml", PLAN, &Options::default(), &OneFile(bytes)).map_err(|error| error.to_string())
    };
    let plans = read(saved);
    if let (Ok(_), Ok(text)) = (&plans, tapproof_types::saved::text(saved)) {
        let on_windows = format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n"));
        assert_eq!(read(on_windows.as_bytes()), plans);
    }
});
