//! A page of the manual, read as Markdown: its prose, its fenced blocks, and the commands in them. Nothing is run here.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::harness::example;

pub(super) struct Page {
    /// Its path in the repository.
    pub(super) name: String,
    /// What stands outside the blocks.
    pub(super) prose: String,
    pub(super) blocks: Vec<Block>,
}

pub(super) struct Block {
    pub(super) language: String,
    /// The file that its info string names after the language.
    pub(super) file: Option<String>,
    pub(super) text: String,
}

/// A command of a `console` block, with the lines that the page shows below it.
pub(super) struct Call {
    pub(super) command: String,
    pub(super) shown: Vec<String>,
}

impl Page {
    pub(super) fn all() -> Vec<Self> {
        let list = |folder: &str| {
            let entries = fs::read_dir(repository().join(folder)).unwrap();
            Vec::from_iter(entries.map(|entry| Path::new(folder).join(entry.unwrap().file_name())))
        };
        let mut paths = ["", "docs", "docs/guides", "docs/examples/skill/tapproof"].map(list).concat();
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
        paths.sort();
        paths.iter().map(Self::at).collect()
    }

    pub(super) fn at(name: impl AsRef<Path>) -> Self {
        let text = fs::read_to_string(repository().join(&name)).unwrap();
        let mut page = Self { name: name.as_ref().display().to_string(), prose: String::new(), blocks: Vec::new() };
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some((indent, info)) = line.split_once("```").filter(|(before, _)| before.trim().is_empty()) else {
                page.prose.extend([line, "\n"]);
                continue;
            };
            let inside = lines.by_ref().take_while(|line| line.trim() != "```");
            let text = inside.flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]).collect();
            let mut words = info.split_whitespace().map(str::to_owned);
            page.blocks.push(Block { language: words.next().unwrap_or_default(), file: words.next(), text });
        }
        page
    }

    pub(super) fn blocks_in(&self, language: &str) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.language == language)
    }

    /// Where its links and images lead, as written.
    pub(super) fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next())
    }

    pub(super) fn has_heading(&self, anchor: &str) -> bool {
        let slug = |heading: &str| {
            let kept = heading.trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
            kept.collect::<String>().to_lowercase().replace(' ', "-")
        };
        self.prose.lines().any(|line| line.starts_with('#') && slug(line.trim_start_matches('#')) == anchor)
    }

    /// The words of each call of one of our programs, in `sh` and `console` blocks.
    pub(super) fn own_commands(&self) -> Vec<Vec<String>> {
        let scripts = self.blocks_in("sh").map(|block| block.text.clone());
        let calls = self.blocks_in("console").flat_map(Block::calls).map(|call| call.command);
        let script = Vec::from_iter(scripts.chain(calls)).join("\n").replace("\\\n", " ");
        let read = |line: &str| {
            let is_redirection = |word: &str| word.starts_with(['&', '|', '>', '<']) || word.starts_with("2>");
            let words = shlex::split(line)?.into_iter().skip_while(|word| word.contains('='));
            let words = Vec::from_iter(words.take_while(|word| !is_redirection(word)));
            ["tapproof", "tapproof-agent"].contains(&words.first()?.as_str()).then_some(words)
        };
        script.lines().filter_map(read).collect()
    }
}

impl Block {
    /// The commands of a `console` block. A command goes on in the next line after a `\` or a `|`.
    pub(super) fn calls(&self) -> Vec<Call> {
        let mut calls = Vec::<Call>::new();
        for line in self.text.lines() {
            match (line.strip_prefix("$ "), calls.last_mut()) {
                (Some(command), _) => calls.push(Call { command: command.to_owned(), shown: Vec::new() }),
                (None, Some(call)) if call.command.ends_with(['\\', '|']) => call.command.extend(["\n", line]),
                (None, Some(call)) => call.shown.push(line.to_owned()),
                // Output with no command above it cannot be checked, so it fails as output of the empty command.
                (None, None) => calls.push(Call { command: ":".to_owned(), shown: vec![line.to_owned()] }),
            }
        }
        calls
    }
}

pub(super) fn repository() -> PathBuf {
    example("../..").into()
}
