//! A Maestro flow, and after a form feed the file that it gets for any path. One that loads must reach a node unchanged.

#![no_main]

use tapproof_fuzz::OneFile;
use tapproof_loader::{Options, maestro};
use tapproof_plan::Plan;
use tapproof_types::device::Platform;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == b'\x0c');
    let (flow, other) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let options = Options {
        platform: Some(Platform::Android),
        flow_vars: [("BASE".to_owned(), "http://shop.test".to_owned())].into(),
        secrets: vec!["PIN".to_owned()],
        has_model: true,
        ..Options::default()
    };
    let Ok(plan) = maestro::load("flow.yaml", flow, &options, &OneFile(other)).map_err(|error| error.to_string())
    else {
        return;
    };
    let sent = serde_json::to_string(&plan).unwrap();
    assert_eq!(serde_json::from_str::<Plan>(&sent).unwrap(), plan);
});
