//! The values that come with browsers and pictures: a viewport, files to upload, and the baselines beside a plan.

use std::path::Path;

use serde_json::{Value, json};
use tapproof_plan::{Baseline, PlanFile, Viewport};
use tapproof_screen::text::quote;

use super::{
    form::Form,
    tree::{Node, Read},
    vars::literal,
    vocabulary::{Kind, VIEWPORT},
    walk::{Context, Reader},
};

impl Reader<'_> {
    pub(super) fn viewport(&self, node: &Node, cx: &Context) -> Read<Value> {
        let mut fields = match node.pairs() {
            Some(_) => Value::Object(self.fields(&Form::record("a viewport", VIEWPORT, node)?, cx)?),
            None => {
                let text = self.read::<String>(Kind::Literal, node, cx)?.to_lowercase();
                let size = NAMED.iter().find(|(name, _)| *name == text).map_or(text.as_str(), |(_, size)| size);
                let side = |side: &str| side.trim().parse::<i32>().ok().filter(|side| Viewport::SIDES.contains(side));
                let sides = size.split_once(['x', '×']).and_then(|(width, height)| side(width).zip(side(height)));
                let (width, height) = sides
                    .ok_or_else(|| node.not("phone, tablet, desktop, or a size such as 1280x800, from 100 to 8192"))?;
                json!({"width": width, "height": height})
            }
        };
        fields["mouse"] = fields["mouse"].as_bool().unwrap_or(fields["width"].as_i64() >= Some(DESKTOP_WIDTH)).into();
        Ok(fields)
    }

    pub(super) fn uploads(&self, node: &Node, cx: &Context) -> Read<Value> {
        let paths: Vec<String> = self.read(Kind::List(&Kind::Literal), node, cx)?;
        if paths.is_empty() {
            return Err(node.error("no file is named"));
        }
        let upload = |path: &String| {
            self.file(node, path).map_err(|cause| node.error(format!("cannot read {}: {cause}", quote(path))))
        };
        Ok(json!(paths.iter().map(upload).collect::<Read<Vec<_>>>()?))
    }

    /// Those of `shop.yaml` are `baselines/shop/NAME.KIND.png`, for each kind of device.
    pub(super) fn find_baselines(&self, baseline: &mut Baseline, node: &Node) -> Read<()> {
        let from = node.place.file().map(Path::new);
        let folder = Path::new("baselines").join(from.and_then(Path::file_stem).unwrap_or_default());
        let prefix = format!("{}.", baseline.name);
        for name in self.files.list(node.place.file(), &folder.to_string_lossy()) {
            let Some(kind) = name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".png")) else { continue };
            let file = self.file(node, &folder.join(&name).to_string_lossy());
            let file = file.map_err(|cause| node.error(format!("cannot read a baseline: {cause}")))?;
            baseline.pictures.insert(kind.to_owned(), file);
        }
        let beside = from.and_then(Path::parent).unwrap_or(Path::new(""));
        baseline.file = beside.join(folder).join(&baseline.name).to_string_lossy().into_owned();
        baseline.update = self.options.update_baselines;
        Ok(())
    }

    fn file(&self, node: &Node, path: &str) -> Result<PlanFile, String> {
        self.files.file(node.place.file(), path).map(|file| PlanFile { path: literal(path), ..file })
    }
}

const NAMED: [(&str, &str); 3] = [("phone", "390x844"), ("tablet", "820x1180"), ("desktop", "1280x800")];
const DESKTOP_WIDTH: i64 = 1000;
