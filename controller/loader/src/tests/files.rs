//! Files as editors save them, and the limits on what they may expand to.

use proptest::prelude::*;

use super::*;

fn from_bytes(name: &str, bytes: &[u8]) -> Result<Plan, PlanError> {
    load(name, bytes, &Options::default(), &NoFiles)
}

#[test]
fn scalars_stay_the_text_that_was_written() {
    for text in ["007", "1.10", "On", "no", "1e3", "0x1F", "12:30", "2026-01-02"] {
        assert_eq!(criterion(&format!("text_present: {text}"))["text"], text);
    }
    let json = from_bytes("a.json", br#"{"success_criteria": [{"text_present": 1.10}]}"#).unwrap();
    assert_eq!(lines(&json), ["text_present \"1.10\""]);
}

#[test]
fn every_encoding_and_line_ending_gives_the_same_plan() {
    let text = "steps:\n  - input_text: |\n      Zoë\n      👍\n";
    for saved in [text.to_owned(), format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\r")] {
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{saved}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [saved.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(from_bytes("plan.yaml", &bytes).unwrap(), plan(text));
        }
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_at_their_line() {
    for bytes in [&b"steps:\n- tap: Zo\xeb\n"[..], b"steps: [launch_app]\n\0success_criteria: [text_present: A]"] {
        let error = from_bytes("plan.yaml", bytes).unwrap_err();
        assert_eq!((error.line, error.cause.contains("UTF-8")), (Some(2), true));
    }
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, cause) in [("goal:\u{a0}A\nplatform: web", "no-break"), ("```yaml\nsteps: [screenshot]\n```", "fence")] {
        assert!(refusal(text).to_string().contains(cause), "{}", refusal(text));
    }
}

#[test]
fn json_may_hold_tabs_and_surrogates() {
    let json = "{\n\t\"$schema\":\"s.json\",\"steps\":\t[{\"input_text\":\"\\ud83d\\udc4d \\\\ud83d\\/\"}]}";
    assert_eq!(json!(from_bytes("a.json", json.as_bytes()).unwrap().steps)[0]["text"], "👍 \\ud83d/");
}

#[test]
fn nothing_written_is_silently_lost() {
    for (text, cause) in [
        ("steps: [launch_app]\nsteps: [screenshot]", "twice"),
        ("{\"steps\": [\"launch_app\"],\n\"steps\": []}", "twice"),
        ("steps: [launch_app]\n--- {steps: [screenshot]}", "second document"),
        ("steps: [launch_app]\nredact: #card", "starts a comment"),
        ("steps:\n- tap: !urgent Save", "tags"),
    ] {
        let error = refusal(text);
        assert!(error.cause.contains(cause) && error.line == Some(2), "{error}");
    }
}

#[test]
fn aliases_and_merge_keys_expand() {
    let plan = plan("x-row: &row {role: cell, nth: 0}\nsteps:\n- tap: *row\n- tap: {nth: 2, <<: *row}");
    assert_eq!(lines(&plan), ["tap {role: cell, nth: 0}", "tap {role: cell, nth: 2}"]);
}

#[test]
fn whatever_expands_counts_against_the_size_limit() {
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let aliases = format!("x-0: &a0 x\n{}", (1..20).map(level).collect::<String>());
    let variables = format!("vars: {{a: {}}}\nsteps:\n- input_text: {}", "x".repeat(2000), "${a}".repeat(2000));
    for text in [aliases, variables, "#".repeat(1 << 21)] {
        assert!(refusal(&text).cause.contains("limit of 1048576 bytes"));
    }
    let small = Options { limits: Limits { plan_bytes: 200, ..Limits::default() }, ..Options::default() };
    let blank = format!("[] #{}", " ".repeat(100));
    let included = read_with("steps: [include: a, include: a]", &small, &[("a", &blank)]);
    let value = load_value(&json!({"goal": "x".repeat(200)}), &small, &NoFiles);
    assert!([included, value].iter().all(|read| read.as_ref().unwrap_err().cause.contains("limit of 200 bytes")));
}

#[test]
fn regexes_are_limited_by_their_number_before_any_is_compiled_and_then_by_their_size() {
    let with = |count: usize, regex: fn(usize) -> String| {
        format!(
            "dismiss: [{}]\nsteps: [screenshot]",
            String::from_iter((0..count).map(|n| format!("matches: '{}', ", regex(n))))
        )
    };
    assert_eq!(refusal(&with(2000, |n| format!("({n}"))).cause, "the plan has more than 256 different regexes");
    assert_eq!(plan(&with(2000, |n| format!("a{}", n % 256))).dismiss.len(), 2000);

    let (options, checker) = (Options::default(), Checker::default());
    let reader = Reader::new(&options, &NoFiles, &checker);
    let root = parse::file("plan.yaml", with(3, |n| format!(r"\w{n}")).as_bytes(), &reader.room).unwrap();
    reader.plans(&root, None).unwrap();
    assert!(reader.regexes.check(100_000).unwrap_err().cause.contains("take more than 100000 bytes"));
}

#[test]
fn nesting_is_limited_also_through_aliases() {
    let level = |n: usize| format!("x-{n}: &a{n} [*a{}]\n", n - 1);
    let aliases = format!("x-0: &a0 x\n{}", (1..40).map(level).collect::<String>());
    for text in [aliases, "[".repeat(100_000), "- ".repeat(100_000)] {
        assert!(refusal(&text).cause.contains("limit of 32"), "{}", refusal(&text));
    }
    let deep = (0..40).fold(json!("A"), |inner, _| json!({"near": inner}));
    assert!(load_value(&deep, &Options::default(), &NoFiles).unwrap_err().cause.contains("limit of 32"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_plan_never_panics(cuts in prop::collection::vec((any::<prop::sample::Index>(), "[ -~\n\té]{0,3}"), 1..4)) {
        let mut bytes = super::reference::EVERYTHING.as_bytes().to_vec();
        for (index, text) in cuts {
            let at = index.index(bytes.len());
            bytes.splice(at..=at, text.bytes());
        }
        if let Err(error) = load("plan.yaml", &bytes, &Options::default(), &Folder(&[])) {
            prop_assert!(error.to_string().starts_with("plan.yaml:"));
        }
    }
}
