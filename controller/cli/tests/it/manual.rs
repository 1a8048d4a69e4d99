//! The manual is true: its links lead somewhere, its commands exist, its plans and settings load, and its examples
//! print what it shows. The files in `docs/examples` are also run beside the tests of their platforms.

mod examples;
mod page;

use std::path::Path;

use serde_json::json;

use self::page::{Page, repository};
use crate::harness::{Lab, Site, browser_turn, example};

#[test]
fn every_link_and_image_leads_somewhere_and_the_readme_leads_to_every_page() {
    let (readme, mut broken) = (Page::at("README.md"), Vec::new());
    for page in Page::all() {
        let name = &page.name;
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { name.into() } else { Path::new(name).with_file_name(file) };
            let exists = repository().join(&target).exists();
            let is_sound = exists && (anchor.is_empty() || Page::at(target).has_heading(anchor));
            broken.extend((!is_sound).then(|| format!("{name}: {link}")));
        }
        let is_listed = name == "README.md" || name.ends_with("SKILL.md") || readme.links().any(|link| link == name);
        broken.extend((!is_listed).then(|| format!("README.md lacks {name}")));
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_command_and_flag_exists() {
    let (lab, commands) = (Lab::new(), Vec::from_iter(Page::all().iter().flat_map(Page::own_commands)));
    assert!(commands.len() > 50);
    let refusal = |words: &Vec<String>| {
        // Whatever comes before `--help` is parsed, and nothing is done.
        let own = words[1..].iter().map(String::as_str).take_while(|word| *word != "--");
        let arguments = Vec::from_iter(own.chain(["--help"]));
        let mut command = if words[0] == "tapproof" { lab.command(&arguments) } else { lab.agent_command(&arguments) };
        let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
        let value = said.strip_prefix("error: invalid value '").and_then(|rest| rest.split('\'').next());
        let is_placeholder = value.is_some_and(|value| !value.contains(char::is_lowercase));
        (!said.is_empty() && !is_placeholder).then(|| format!("{}: {said}", words.join(" ")))
    };
    assert_eq!(Vec::from_iter(commands.iter().filter_map(refusal)), [""; 0]);
}

#[test]
fn every_plan_loads_or_is_part_of_an_example() {
    let lab = Lab::new();
    let examples =
        Vec::from_iter(lab.files(&example("")).into_values().filter_map(|file| String::from_utf8(file).ok()));
    lab.write("passport.pdf", "");
    lab.write("photo.jpg", "");
    for page in Page::all() {
        // The unnamed plans of the reference name other files, and are loaded by the tests of `controller/loader`.
        let is_reference = ["docs/plans.md", "docs/programs.md"].contains(&page.name.as_str());
        for block in &page.blocks {
            let file = block.file.as_deref().unwrap_or("plan.yaml");
            lab.write(file, &block.text);
            let is_plan = block.language == "yaml" && block.text.lines().any(|line| line.starts_with("steps:"));
            let is_excerpt = examples.iter().any(|example| block.text.lines().all(|line| example.contains(line)));
            if is_plan && !is_excerpt && (block.file.is_some() || !is_reference) {
                assert_eq!(lab.run(&["check", file]).stderr, "", "{}", page.name);
            }
        }
    }
}

#[test]
fn every_piece_of_settings_loads() {
    let lab = Lab::new();
    lab.write("plan.yaml", "steps: [screenshot]");
    for page in Page::all() {
        for settings in page.blocks_in("toml") {
            lab.write("home/config.toml", &settings.text);
            assert_eq!(lab.run(&["check", "plan.yaml"]).stderr, "", "{}", page.name);
        }
    }
}

#[test]
#[ignore = "needs Chromium and TodoMVC"]
fn the_first_plan_of_the_readme_and_of_the_reference_is_verified() {
    let (_turn, site) = (browser_turn(), Site::fetched("todomvc"));
    let lab = Lab::new().with("web.devices", json!(1));
    // The reference's plan does not clear what an earlier one left.
    for page in ["docs/plans.md", "README.md"].map(Page::at) {
        let (plan, address) = (page.blocks_in("yaml").next().unwrap(), format!("{}/react/index.html", site.origin()));
        lab.write("plan.yaml", &plan.text.replace("http://127.0.0.1:8080/react/", &address));
        assert_eq!(lab.json(&["run", "plan.yaml"])["verified"], true);
    }
}
