//! Local OCR. Given a whole screen, tesseract skips buttons, lone digits and light text on dark; so each line is found
//! here, redrawn black on white, and given to it as a page of its own.

mod lines;
mod page;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use image::{GrayImage, RgbImage};
use tapproof_driver::unsupported;
use tapproof_os::child;
use tapproof_screen::text::quote;
use tapproof_types::{device::Diagnosis, error::Error, geometry::Rect, ids::Digest};

use crate::{Content, Found, VisionSettings, blocking, failed};

pub(crate) const NAME: &str = "tesseract";

pub(crate) struct Tesseract {
    program: String,
    languages: Vec<String>,
    min_confidence: f32,
    timeout: Duration,
}

/// What the pages of the last frame said, so that one moving thing does not have every line read again.
pub(crate) type Memory = HashMap<Digest, Vec<Word>>;

pub(crate) struct Line {
    bounds: Rect,
    words: Vec<Word>,
}

#[derive(Clone)]
pub(crate) struct Word {
    text: String,
    is_sure: bool,
}

impl Tesseract {
    pub(crate) fn new(settings: &VisionSettings) -> Self {
        Self {
            program: if settings.tesseract.is_empty() { NAME } else { &settings.tesseract }.to_owned(),
            languages: if settings.languages.is_empty() { vec!["eng".to_owned()] } else { settings.languages.clone() },
            min_confidence: settings.min_confidence.into(),
            timeout: settings.timeout,
        }
    }

    pub(crate) fn program(&self) -> Result<PathBuf, Error> {
        // A service does not have Homebrew on its PATH.
        let usual =
            ["/opt/homebrew/bin/tesseract", "/usr/local/bin/tesseract"].into_iter().filter(|_| self.program == NAME);
        let missing = || unsupported(format!("`vision` needs tesseract, and {} was not found", quote(&self.program)));
        child::find_program([self.program.as_str()].into_iter().chain(usual)).ok_or_else(|| missing().hint(INSTALL))
    }

    /// The lines, and whether all of the frame was searched for them.
    pub(crate) async fn read(&self, frame: &Arc<RgbImage>, memory: &mut Memory) -> Result<(Vec<Line>, bool), Error> {
        // Even a blank frame must not pass for one that was read.
        self.program()?;
        let frame = frame.clone();
        let pages = blocking(move || {
            let page = |bounds| page::draw(&frame, bounds).map(|page| (bounds, page::digest(&page), page));
            let (lines, is_whole) = lines::find(&frame);
            (lines.into_iter().filter_map(page).collect::<Vec<_>>(), is_whole)
        });
        let (pages, is_whole) = pages.await?;
        let new = pages.iter().filter(|(_, digest, _)| !memory.contains_key(digest));
        let (digests, new): (Vec<&Digest>, Vec<&GrayImage>) = new.map(|(_, digest, page)| (digest, page)).unzip();
        let read = self.recognise(&new).await?;
        memory.extend(digests.into_iter().cloned().zip(read));
        memory.retain(|known, _| pages.iter().any(|(_, digest, _)| digest == known));
        let lines = pages
            .iter()
            .filter_map(|(bounds, digest, _)| Some(Line { bounds: *bounds, words: memory.get(digest)?.clone() }));
        Ok((lines.filter(|line| !line.words.is_empty()).collect(), is_whole))
    }

    pub(crate) async fn doctor(&self) -> Diagnosis {
        let asked =
            async { Ok::<_, Error>((self.run(&["--version"], &[]).await?, self.run(&["--list-langs"], &[]).await?)) };
        let (version, listed) = match asked.await {
            Ok(answers) => answers,
            Err(error) => return Diagnosis::problem(NAME, error.message, INSTALL),
        };
        let version = version.lines().next().unwrap_or(NAME);
        match self.languages.iter().find(|language| !listed.lines().any(|line| line.trim() == *language)) {
            None => Diagnosis::ok(NAME, format!("{version}, reading {}", self.languages.join(", "))),
            Some(language) => Diagnosis::problem(
                NAME,
                format!("{version} has no data for the language {}", quote(language)),
                "install it (apt: tesseract-ocr-LANGUAGE; Homebrew: tesseract-lang), or change `vision.languages`",
            ),
        }
    }

    /// The words of each page.
    async fn recognise(&self, pages: &[&GrayImage]) -> Result<Vec<Vec<Word>>, Error> {
        if pages.is_empty() {
            return Ok(Vec::new());
        }
        let languages = self.languages.join("+");
        // Mode 7 takes each page for one line.
        let arguments = ["stdin", "stdout", "-l", &languages, "--psm", "7", "--dpi", "300"];
        let options = ["-c", "tessedit_create_tsv=1", "-c", "tessedit_do_invert=0"];
        let table = self.run(&[&arguments[..], &options].concat(), &page::tiff(pages)).await?;
        let (mut words, mut last) = (vec![Vec::new(); pages.len()], 0);
        for row in table.lines().skip(1) {
            let [level, page, .., confidence, text] = row.split('\t').collect::<Vec<_>>()[..] else { continue };
            last = page.parse().unwrap_or(0);
            let is_sure = confidence.parse().is_ok_and(|confidence: f32| confidence >= self.min_confidence);
            if let Some(words) = words.get_mut(last.max(1) - 1).filter(|_| level == "5" && !text.trim().is_empty()) {
                words.push(Word { text: text.trim().to_owned(), is_sure });
            }
        }
        if last != pages.len() {
            return Err(failed(format!("tesseract answered for {last} of {} lines", pages.len())));
        }
        Ok(words)
    }

    async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<String, Error> {
        let mut command = child::command(self.program()?);
        // Its threads spin while they wait for each other, which on a busy machine makes it many times slower.
        command.args(arguments).env("OMP_THREAD_LIMIT", "1");
        let output =
            child::run_with_input(command, input, self.timeout).await.map_err(|error| failed(error.to_string()))?;
        // With one of several languages missing it carries on, and reads that script as nonsense.
        let complaint = output.stderr.lines().find(|line| line.starts_with("Failed loading language"));
        if !output.status.success() || complaint.is_some() {
            let said = complaint.or(output.stderr.lines().last()).map_or(output.status.to_string(), quote);
            return Err(failed(format!("tesseract failed: {said}")));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Line {
    /// Every word, however doubtful.
    pub(crate) fn guess(&self) -> Found {
        self.found(self.words.iter().map(|word| word.text.as_str()))
    }

    /// A doubtful word leaves a mark, since it may be the "not" that changes the rest. A short one at either end is
    /// most likely an icon.
    pub(crate) fn sure(&self) -> Option<Found> {
        let is_kept = |word: &Word| word.is_sure || word.text.chars().count() > 2;
        let words = &self.words[self.words.iter().position(is_kept)?..=self.words.iter().rposition(is_kept)?];
        let shown = words.iter().map(|word| if word.is_sure { word.text.as_str() } else { UNREAD });
        words.iter().any(|word| word.is_sure).then(|| self.found(shown))
    }

    fn found<'w>(&self, words: impl Iterator<Item = &'w str>) -> Found {
        Found { bounds: self.bounds, content: Content::Text(words.collect::<Vec<_>>().join(" ")), is_control: false }
    }
}

const UNREAD: &str = "\u{fffd}";
const INSTALL: &str =
    "install it (`apt install tesseract-ocr`, `brew install tesseract`) where the device is, or set `vision.url`";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubtful_word_is_neither_believed_nor_left_out() {
        let sure = |line: &str| {
            let word = |word: &str| Word { text: word.trim_end_matches('?').into(), is_sure: !word.ends_with('?') };
            Line { bounds: Rect::default(), words: line.split(' ').map(word).collect() }.sure().map(|it| it.content)
        };
        assert_eq!(sure("Payment nol? accepted"), Some(Content::Text("Payment \u{fffd} accepted".into())));
        assert_eq!(sure("@? Settings"), Some(Content::Text("Settings".into())));
        assert_eq!(sure("Nol? saved"), Some(Content::Text("\u{fffd} saved".into())));
        assert_eq!(sure("lorem? a?"), None);
    }
}
