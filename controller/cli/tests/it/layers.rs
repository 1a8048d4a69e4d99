//! Which crate may use which, as docs/architecture.md draws it.

use std::{path::Path, process::Command};

use serde_json::Value;

use crate::harness::{items, text};

/// By folder, where a trailing `/` stands for every crate under it. The first row that fits a crate is its row, and it
/// may also use whatever those that it names may use.
const MAY_USE: &[(&str, &[&str])] = &[
    ("config/os", &[]),
    ("wire/types", &[]),
    ("wire/screen", &["wire/types"]),
    ("wire/plan", &["wire/screen"]),
    ("wire/protocol", &["wire/plan"]),
    ("wire/link", &["wire/protocol", "config/os"]),
    ("config", &["wire/plan", "config/os"]),
    ("evidence/judge", &["wire/protocol"]),
    ("evidence/store", &["evidence/judge", "config/os"]),
    ("adapters/driver", &["wire/protocol", "config/os"]),
    ("adapters/", &["adapters/driver"]),
    ("android/driver", &["adapters/driver"]),
    // The XCUITest runner speaks the adapter protocol.
    ("apple/driver", &["adapters/external"]),
    ("node-agent", &["wire/link", "config", "evidence/judge", "adapters/", "android/driver", "apple/driver"]),
    ("controller/loader", &["wire/plan"]),
    ("controller/client", &["evidence/store"]),
    ("controller/engine", &["wire/link", "config", "controller/client", "controller/loader"]),
    // It offers their tools.
    ("controller/mcp", &["controller/cases", "controller/planner"]),
    // Cases are reviewed in it.
    ("controller/console", &["controller/cases"]),
    ("controller/cli", &["controller/", "node-agent"]),
    ("controller/", &["config", "controller/client", "controller/loader"]),
];

fn fits(pattern: &str, folder: &str) -> bool {
    pattern == folder || (pattern.ends_with('/') && folder.starts_with(pattern))
}

fn may_use(user: &str, used: &str) -> bool {
    let row = MAY_USE.iter().find(|(pattern, _)| fits(pattern, user));
    let (_, named) = row.unwrap_or_else(|| panic!("{user} has no row"));
    named.iter().any(|pattern| fits(pattern, used) || may_use(pattern, used))
}

fn cargo(arguments: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    // With features unified over the workspace, `tree` would list every crate.
    cargo.env_remove("CARGO_RESOLVER_FEATURE_UNIFICATION");
    let output = cargo.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_crate_uses_only_those_below_it() {
    let workspace: Value = serde_json::from_str(&cargo("metadata --format-version 1 --no-deps --frozen")).unwrap();
    let folder = |path: &Value| {
        let inside = Path::new(text(path)).strip_prefix(text(&workspace["workspace_root"])).unwrap();
        inside.to_str().unwrap().trim_end_matches("/Cargo.toml").to_owned()
    };
    let mut uses = Vec::new();
    for package in items(&workspace["packages"]) {
        let ours =
            items(&package["dependencies"]).iter().filter(|used| used["path"].is_string() && used["kind"] != "dev");
        uses.extend(ours.map(|used| (folder(&package["manifest_path"]), folder(&used["path"]))));
    }
    assert!(uses.contains(&("wire/link".to_owned(), "wire/protocol".to_owned())));
    uses.retain(|(user, used)| !may_use(user, used));
    assert_eq!(uses, [], "the first of each pair may not use the second");
    assert!(!may_use("controller/engine", "adapters/driver") && !may_use("adapters/web", "adapters/mock"));
}

#[test]
fn the_agent_links_neither_sled_nor_mcp_and_the_judge_no_runtime() {
    for (package, banned) in [("tapproof-agent", &["sled", "rmcp"][..]), ("tapproof-judge", &["tokio"])] {
        let tree = cargo(&format!("tree --frozen --package {package} --edges normal --prefix none"));
        let linked: Vec<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        assert!(linked.contains(&"serde"));
        assert!(!banned.iter().any(|name| linked.contains(name)), "{package} links one of {banned:?}");
    }
}
