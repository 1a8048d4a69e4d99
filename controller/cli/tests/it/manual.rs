//! The manual is true: its links lead somewhere, its commands exist, and its plans and settings load or run.
//! The files in `docs/examples` are run beside the tests of their platforms.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::harness::{Lab, Site, browser_turn, example};

struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    fn at(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    /// What stands between the fences, less the language's name.
    fn blocks(&self, language: &str) -> Vec<&str> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
    }

    fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }

    fn has_heading(&self, anchor: &str) -> bool {
        let slug = |heading: &str| {
            let kept = heading.trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
            kept.collect::<String>().to_lowercase().replace(' ', "-")
        };
        self.prose().lines().any(|line| line.starts_with('#') && slug(line.trim_start_matches('#')) == anchor)
    }

    /// Each call of one of our programs, with the output that the page shows for it.
    fn commands(&self) -> Vec<(Vec<String>, String)> {
        let scripts = self.blocks("sh").into_iter().map(|block| block.replace("\\\n", " "));
        let mut calls = Vec::from_iter(scripts.flat_map(|script| Vec::from_iter(script.lines().map(str::to_owned))));
        for block in self.blocks("console") {
            calls.extend(format!("\n{}", block.replace("\\\n", " ")).split("\n$ ").map(str::to_owned));
        }
        let read = |call: &String| {
            let (line, output) = call.split_once('\n').unwrap_or((call, ""));
            let words = shlex::split(line)?.into_iter().skip_while(|word| word.contains('='));
            let words = Vec::from_iter(words.take_while(|word| !word.starts_with(['&', '|', '>', '<'])));
            ["tapproof", "tapproof-agent"].contains(&words.first()?.as_str()).then(|| (words, output.to_owned()))
        };
        calls.iter().filter_map(read).collect()
    }
}

fn pages() -> Vec<Page> {
    let files = ["../..", ".."].into_iter().flat_map(|folder| fs::read_dir(example(folder)).unwrap());
    let paths = files.map(|file| file.unwrap().path()).chain([example("skill/tapproof/SKILL.md").into()]);
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "md")).map(Page::at).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let (readme, mut broken) = (Page::at(example("../../README.md").into()), Vec::new());
    for page in pages() {
        let (prose, name) = (page.prose(), page.path.file_name().unwrap().to_str().unwrap());
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = page.path.with_file_name(if file.is_empty() { name } else { file });
            let is_sound = target.exists() && (anchor.is_empty() || Page::at(target).has_heading(anchor));
            broken.extend((!is_sound).then(|| format!("{name}: {link}")));
        }
        let is_listed = ["README.md", "SKILL.md"].contains(&name) || readme.text.contains(&format!("{name})"));
        broken.extend((!is_listed).then(|| format!("README.md lacks {name}")));
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_command_and_flag_exists() {
    let (lab, commands) = (Lab::new(), Vec::from_iter(pages().iter().flat_map(Page::commands)));
    assert!(commands.len() > 50);
    let refusal = |(words, _): &(Vec<String>, String)| {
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
fn the_commands_for_the_mock_phone_end_as_shown() {
    let (lab, mut count) = (Lab::new(), 0);
    lab.run(&["init"]).exits(0);
    for (words, shown) in pages().iter().flat_map(Page::commands) {
        let (line, arguments) = (words.join(" "), Vec::from_iter(words[1..].iter().map(String::as_str)));
        let is_inline = line.starts_with("tapproof run --") && line.contains("--app dev.tapproof.demo --step");
        let is_for_mock =
            !line.contains("--device") && (!line.contains("--platform") || line.contains("--platform mock"));
        if !(is_inline && is_for_mock || ["tapproof demo", "tapproof run plans/starter.yaml"].contains(&line.as_str()))
        {
            continue;
        }
        match shown.lines().find(|line| line.starts_with("verified") || line.starts_with("completed")) {
            Some(verdict) => lab.run(&arguments).says(verdict),
            None => lab.run(&arguments).exits(if is_inline && !line.contains("--assert") { 3 } else { 0 }),
        };
        count += 1;
    }
    assert!(count >= 6, "{count}");
}

#[test]
fn every_plan_loads_or_is_part_of_an_example() {
    let lab = Lab::new();
    let examples =
        Vec::from_iter(lab.files(&example("")).into_values().filter_map(|file| String::from_utf8(file).ok()));
    lab.write("passport.pdf", "");
    lab.write("photo.jpg", "");
    // The plans of the reference name other files, and are loaded by the tests of `controller/loader`.
    for page in pages().iter().filter(|page| !["plans.md", "programs.md"].iter().any(|own| page.path.ends_with(own))) {
        for plan in page.blocks("yaml").into_iter().filter(|block| block.lines().any(|line| line == "steps:")) {
            if !examples.iter().any(|example| plan.lines().all(|line| example.contains(line))) {
                lab.write("plan.yaml", plan);
                assert_eq!(lab.run(&["check", "plan.yaml"]).stderr, "", "{}", page.path.display());
            }
        }
    }
}

#[test]
fn every_piece_of_settings_loads() {
    let lab = Lab::new();
    lab.write("plan.yaml", "steps: [screenshot]");
    for page in pages() {
        for settings in page.blocks("toml") {
            lab.write("home/config.toml", settings);
            assert_eq!(lab.run(&["check", "plan.yaml"]).stderr, "", "{}", page.path.display());
        }
    }
}

#[test]
#[ignore = "needs Chromium and TodoMVC"]
fn the_first_plan_of_the_readme_and_of_the_reference_is_verified() {
    let (_turn, site) = (browser_turn(), Site::fetched("todomvc"));
    let lab = Lab::new().with("web.devices", json!(1));
    // The reference's plan does not clear what an earlier one left.
    for page in ["../plans.md", "../../README.md"].map(|name| Page::at(Path::new(&example(name)).to_owned())) {
        let address = format!("{}/react/index.html", site.origin());
        lab.write("plan.yaml", &page.blocks("yaml")[0].replace("http://127.0.0.1:8080/react/", &address));
        assert_eq!(lab.json(&["run", "plan.yaml"])["verified"], true);
    }
}
