//! What a stranger can sign into a bundle, or a node send. The first line is a task's record, and each of the others
//! an event or a screen. Screens are handed out in the order in which events first name them.

#![no_main]

use std::{collections::HashMap, sync::Arc};

use tapproof_judge::judge;
use tapproof_protocol::{event::Event, task::TaskRecord};
use tapproof_screen::Screen;
use tapproof_types::ids::Digest;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    let Some(Ok(record)) = lines.next().map(serde_json::from_slice::<TaskRecord>) else { return };
    let (mut events, mut screens) = (Vec::<Event>::new(), Vec::<Screen>::new());
    for line in lines {
        match serde_json::from_slice(line) {
            Ok(event) => events.push(event),
            Err(_) => screens.extend(serde_json::from_slice(line).ok()),
        }
    }
    let (mut screens, mut named) = (screens.into_iter().map(Arc::new), HashMap::new());
    let mut screen = |digest: &Digest| named.entry(digest.clone()).or_insert_with(|| screens.next()).clone();
    judge(&record, &events, &mut screen, &|_| None, Default::default());
});
