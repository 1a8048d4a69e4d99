//! Maestro's flows and workspaces, where they are typed in a way that Maestro would pass over.

use super::*;

#[test]
fn a_workspace_setting_that_would_be_ignored_is_refused_with_its_spelling() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.yaml"), "appId: shop\n---\n- back").unwrap();
    let read = |config: &str| {
        std::fs::write(folder.path().join("config.yaml"), config).unwrap();
        let choice = maestro::workspace::Choice { paths: vec![folder.path().into()], ..Default::default() };
        choice.workspace(&Options::default()).err().map(|error| format!("{error:?}"))
    };
    for (config, says) in [
        ("exclude_tags: [slow]", "write it as `excludeTags`"),
        ("Flows: ['*']", "write it as `flows`"),
        ("executionOrder: {continueonfailure: false}", "write it as `continueOnFailure`"),
        ("executionOrder: [a]", "a map with flowsOrder"),
    ] {
        assert!(read(config).is_some_and(|refusal| refusal.contains(says)), "{config}");
    }
    assert_eq!(["", "appSize: 3\nexecutionOrder:"].map(read), [None, None]);
}

#[test]
fn an_audit_names_a_header_key_in_the_wrong_letter_case() {
    let remarks = audit::Remarks::default();
    let options = Options { remarks: Some(remarks.clone()), ..on(Platform::Android) };
    read_with("appId: shop\nTags: [slow]\nowner: Ada\n---\n- back", &options, &[]).unwrap();
    let found = Vec::from_iter(remarks.findings(&[]).into_iter().map(|finding| (finding.line, finding.fix)));
    assert_eq!(found, [(2, "write it as `tags`".to_owned())]);
}
