//! What the tests need of a Markdown page.

use anyhow::Result;
use ggml_fat_support::root;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use std::path::{Path, PathBuf};

pub struct Page {
    pub path: PathBuf,
    pub links: Vec<String>,
    /// As GitHub makes them from the headings.
    pub anchors: Vec<String>,
    pub examples: Vec<Example>,
}

/// A block of `sh`, or the lines of a `console` block that start with `$`.
pub struct Example {
    /// The word after the block's language, if any.
    pub mark: String,
    pub commands: String,
}

impl Example {
    fn of(info: &str, text: &str) -> Option<Self> {
        let (language, mark) = info.split_once(' ').unwrap_or((info, ""));
        let commands = match language {
            "sh" => text.into(),
            "console" => text.split_inclusive('\n').filter_map(|line| line.strip_prefix("$ ")).collect(),
            _ => return None,
        };
        Some(Self { mark: mark.into(), commands })
    }
}

fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

impl Page {
    pub fn read(path: &Path) -> Result<Self> {
        let source = fs_err::read_to_string(path)?;
        let mut page = Self { path: path.into(), links: Vec::new(), anchors: Vec::new(), examples: Vec::new() };
        let (mut text, mut info) = (String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    (text, info) = (String::new(), fence.into());
                }
                Event::Text(more) | Event::Code(more) => text += &more,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.examples.extend(Example::of(&std::mem::take(&mut info), &text)),
                _ => {}
            }
        }
        Ok(page)
    }

    pub fn all() -> Result<Vec<Self>> {
        let entries = fs_err::read_dir(root())?.chain(fs_err::read_dir(root().join("docs"))?);
        let paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.iter().filter(|path| path.extension().is_some_and(|it| it == "md")).map(|path| Self::read(path)).collect()
    }

    /// The README, and the pages under `docs` that it links to.
    pub fn for_users() -> Result<Vec<Self>> {
        let readme = Self::read(&root().join("README.md"))?;
        let linked = readme.links.iter().filter(|link| link.starts_with("docs/")).map(|link| readme.resolve(link).0);
        let paths: Vec<_> = linked.chain([readme.path.clone()]).collect();
        Ok(Self::all()?.into_iter().filter(|page| paths.contains(&page.path)).collect())
    }

    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().display().to_string()
    }

    /// The file and the anchor that one of its links names.
    pub fn resolve<'a>(&self, link: &'a str) -> (PathBuf, Option<&'a str>) {
        let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
        (if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) }, anchor)
    }

    /// The commands of its examples that have this mark, in order.
    pub fn script(&self, mark: &str) -> String {
        self.examples.iter().filter(|it| it.mark == mark).map(|it| it.commands.as_str()).collect()
    }
}
