use crate::event::{Chain, Fact, read_chains};

#[test]
fn an_event_cannot_be_changed_dropped_or_moved_unnoticed() {
    let task = "task-1".parse().unwrap();
    let mut chain = Chain::new("task-1".parse().unwrap(), 0);
    let [a, b, c] = [0, 1, 2].map(|index| chain.append(5, Fact::StepStarted { index, path: None }).1);
    assert_eq!(read_chains(&task, [&*a, &b, &c]).unwrap().len(), 3);
    let changed = b.replace("\"index\":1", "\"index\":7");
    for lines in [vec![&*a, &c], vec![&a, &c, &b], vec![&a, &changed, &c], vec![&b, &c]] {
        assert!(read_chains(&task, lines).is_err());
    }
    assert!(read_chains(&"task-2".parse().unwrap(), [&*a]).is_err());
}

#[test]
fn an_event_of_a_newer_node_is_kept() {
    let line = r#"{"task_id":"t","segment":0,"seq":1,"at_ms":1,"event":{"type":"teleported","to":"Oslo"}}"#;
    assert_eq!(read_chains(&"t".parse().unwrap(), [line]).unwrap()[0].fact, Fact::Unknown);
}
