//! A flow's AI commands, against a scripted model.

use serde_json::{Value, json};

use super::on_the_demo;
use crate::harness::{Lab, Line, Model, Provider, text};

fn says(yes: bool, text: &str) -> Line {
    Line::Object(json!({"reason": "it looks so", "yes": yes, "text": text}))
}

fn run(provider: Provider, replies: Vec<Line>, commands: &str) -> (Value, Model) {
    let (mut lab, model) = (Lab::new(), Model::serve(provider, replies));
    for flag in model.flags() {
        let (name, value) = flag.split_once('=').unwrap();
        lab = lab.with(&name.replace("--", "planner."), json!(value));
    }
    (lab.flow("ai", &on_the_demo(commands), &["-p", "mock"]), model)
}

#[test]
fn the_model_sees_a_screenshot_and_its_word_passes_a_flow_but_never_verifies_it() {
    let commands = "- assertWithAI: {assertion: There is a menu, optional: false}\n- assertNoDefectsWithAI\n\
                    - extractTextWithAI: {query: The first entry, outputVariable: entry}\n- tapOn: ${entry}\n\
                    - tapOn: {id: settings.dark_mode}\n- assertVisible: Dark mode is On\n";
    for provider in [Provider::Anthropic, Provider::OpenAi] {
        let (flow, model) = run(provider, vec![says(true, ""), says(false, ""), says(true, "Settings")], commands);
        assert!(flow["passed"] == true && flow["verified"] == false, "{flow}");
        assert!(text(&flow["result"]["doubts"][0]["message"]).contains("a model's word"), "{flow}");
        assert!(model.heard("There is a menu") && model.heard("/9j/") && model.requests().len() == 3);
    }
}

#[test]
fn a_required_check_fails_with_the_models_reason() {
    let commands = "- assertWithAI: {assertion: There is a cart, optional: false}\n";
    let (flow, _) = run(Provider::OpenAi, vec![says(false, "")], commands);
    assert!(flow["passed"] == false && text(&flow["failure"]).contains("it looks so"), "{flow}");
}
