//! Maestro's flows and command line. `scripts/maestro/oracle` recorded what the real Maestro says of the files in `maestro/`.

mod command_line;
mod loading;
mod model;
mod phones;
mod web;

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::Value;

use crate::harness::{Finished, Lab};

fn data(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/it/maestro").join(name)
}

/// The flows of a `.txt` file, each with its name and its row of answers.
fn recorded(stem: &str) -> Vec<(String, String, Vec<String>)> {
    let read = |ending: &str| fs::read_to_string(data(&format!("{stem}{ending}"))).unwrap();
    let (flows, answers) = (format!("\n{}", read(".txt")), read("-answers.tsv"));
    let answers: BTreeMap<&str, &str> = answers.lines().filter_map(|line| line.split_once('\t')).collect();
    let flow = |part: &str| {
        let (name, text) = part.split_once('\n').unwrap_or((part, ""));
        (name.to_owned(), format!("{text}\n"), answers[name].split('\t').map(str::to_owned).collect())
    };
    flows.trim_end().split("\n=== ").skip(1).map(flow).collect()
}

impl Lab {
    /// With the files that the recorded flows name.
    fn with_flow_files(self) -> Self {
        fs::create_dir(self.path("files")).unwrap();
        for entry in fs::read_dir(data("files")).unwrap().flatten() {
            fs::copy(entry.path(), self.path("files").join(entry.file_name())).unwrap();
        }
        self
    }

    fn maestro_test(&self, arguments: &[&str]) -> Finished {
        self.run(&[&["maestro", "test", "--test-output-dir", "out"], arguments].concat())
    }

    /// What `--json` says of a flow that is run alone.
    fn flow(&self, name: &str, text: &str, flags: &[&str]) -> Value {
        let file = format!("{name}.yaml");
        self.write(&file, text);
        let answer = self.maestro_test(&[&[file.as_str(), "--json"], flags].concat()).json();
        answer["flows"]
            .get(0)
            .cloned()
            .unwrap_or_else(|| serde_json::json!({"passed": false, "failure": answer["error"]["message"]}))
    }
}

/// A flow for the demo app.
fn on_the_demo(commands: &str) -> String {
    format!("appId: dev.tapproof.demo\n---\n- launchApp\n{commands}")
}

#[test]
fn an_app_may_be_named_by_a_value_that_a_script_works_out() {
    let lab = Lab::new();
    let commands = "- evalScript: ${output.app = 'dev.tapproof.demo'}\n- launchApp: ${output.app}\n- tapOn: Settings\n- assertVisible: Dark mode";
    lab.write("flow.yaml", &format!("appId: ${{output.app}}\n---\n{commands}\n- stopApp"));
    lab.run(&["run", "flow.yaml", "-p", "mock"]).exits(0);
}
