//! What changing and recording a response takes, by the count of an allocator. It is a program of its own with one
//! test, so that nothing else is counted.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "it/world.rs"]
mod world;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::json;
use tapproof_plan::traffic::{json::Json, redact::Redactor};
use tapproof_screen::mask::Masker;

use self::world::{World, reply};

struct Counting {
    held: AtomicUsize,
    peak: AtomicUsize,
}

#[global_allocator]
static HEAP: Counting = Counting { held: AtomicUsize::new(0), peak: AtomicUsize::new(0) };

impl Counting {
    fn count(&self, taken: usize, freed: usize) {
        self.held.fetch_sub(freed, Relaxed);
        self.peak.fetch_max(self.held.fetch_add(taken, Relaxed) + taken, Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator as it came.
#[expect(unsafe_code, reason = "there is no safe way to be an allocator")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.count(layout.size(), 0);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.count(0, layout.size());
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.count(size, layout.size());
        unsafe { System.realloc(block, layout, size) }
    }
}

const SIZE: usize = 1 << 20;
/// Four times the size is 120 MB for a response of 30. The rest is what connections buffer, whatever the size.
const BOUND: usize = 4 * SIZE + (1 << 20);

/// About [`SIZE`] bytes of members.
fn members(member: impl Fn(usize) -> String) -> String {
    (0..SIZE / (member(100_000).len() + 1)).map(member).collect::<Vec<_>>().join(",")
}

#[tokio::test]
async fn a_response_of_any_shape_is_changed_and_recorded_in_a_few_times_its_size() {
    let objects = format!("[{}]", members(|id| format!(r#"{{"id":{id},"p":1}}"#)));
    let zeros = format!("[{}]", members(|_| "0".to_owned()));
    let keys = format!("{{{}}}", members(|key| format!(r#""key-{key:012}":1"#)));
    let nested = format!("[{}]", members(|_| format!(r#"{}{{"p":1}}{}"#, "[".repeat(100), "]".repeat(100))));
    let bottomless = "[".repeat(SIZE / 2) + &"]".repeat(SIZE / 2);
    let long_key = format!(r#"{{"{}":[{}]}}"#, "k".repeat(SIZE), ["1"; 200].join(","));
    let long_text = json!("a@b.cd\n".repeat(SIZE / 7)).to_string();

    let (world, masker) = (World::new().await, Masker::default());
    let redactor = Redactor { masker: &masker, keys: &[], request_bodies: &[], patterns: &[] };
    // The redactor compiles its regexes once.
    redactor.body(&mut json!({"key": "text"}));
    for (step, (items, path)) in [
        (&objects, "total"),
        (&objects, "items[*].p"),
        (&objects, "$.items[?@.p < $.total].p"),
        (&zeros, "total"),
        (&zeros, "items"),
        (&keys, "items.*"),
        (&nested, "$..p"),
        (&bottomless, "total"),
        (&long_key, "items.*[*]"),
        (&long_text, "total"),
    ]
    .into_iter()
    .enumerate()
    {
        let body = Bytes::from(format!(r#"{{"items":{items},"total":5}}"#));
        let served = body.clone();
        world.serve(move |_| reply(&[], served.clone()));
        world.intercept(step, json!({"changes": [{"path": path, "action": "null"}]}));

        let before = HEAP.held.load(Relaxed);
        HEAP.peak.store(before, Relaxed);
        let mut response = world.get("/api").await;
        while response.frame().await.is_some() {}
        let mut recorded = world.lease.take().remove(0);
        redactor.exchange(&mut recorded.exchange);
        let kept = redactor.recorded(Json::of_body(recorded.body.as_ref().unwrap()).unwrap(), SIZE / 3);
        let taken = HEAP.peak.load(Relaxed) - before;

        assert!(recorded.exchange.is_changed() && kept.len() <= SIZE / 3, "{step}: {}", recorded.exchange);
        assert!(taken < BOUND, "case {step}, {path}, took {taken} bytes");
    }
}
