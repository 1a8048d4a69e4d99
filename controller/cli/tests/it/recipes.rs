//! The manual's recipes that every rig has the pages for, as one plan: a login with a secret, a snackbar, and a deletion
//! from a recycled list. It is for rigs that take time, where a touch from a stale read misses.

use crate::harness::{Lab, Running};

/// Runs `test` for each seed, side by side, since a timed rig mostly sleeps.
pub(crate) fn for_each_seed(test: fn(u64)) {
    std::thread::scope(|threads| {
        for seed in 1..=3 {
            std::thread::Builder::new().name(format!("seed {seed}")).spawn_scoped(threads, move || test(seed)).unwrap();
        }
    });
}

/// `login` types `${secret.WORD}` and checks what came of it. The Inbox's behaviour must be `announces`.
pub(crate) fn assert_verified(lab: &Lab, device: &str, login: &str) {
    let plan = format!(
        "{{app_id: dev.tapproof.demo, timeout_ms: 60s,
          steps: [launch_app, {login}, launch_app, tap: Inbox, tap: Delete, expect: [text_seen: Deleted]],
          success_criteria: [text_absent: {{text: Invoice 2, scroll: true}}]}}"
    );
    lab.write("recipes.yaml", &plan);
    let mut run = lab.command(&["run", "recipes.yaml", "--device", device]);
    Running::start(run.env("TAPPROOF_SECRET_WORD", "open-sesame")).finish().exits(0);
}
