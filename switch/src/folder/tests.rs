use super::*;
use std::process::Command;
use std::sync::LazyLock;

const NAME: &str = "libggml-cpu.so.0";

fn library(source: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.c"), source).unwrap();
    let mut command = Command::new("cc");
    assert!(
        command.args(["-shared", "a.c", "-o", "a.so"]).args(flags).current_dir(&folder).status().unwrap().success()
    );
    fs::read(folder.path().join("a.so")).unwrap()
}

fn theirs(version: u32) -> Vec<u8> {
    library(&format!("int ggml_backend_cpu_reg(void) {{ return {version}; }}"), &["-Wl,-soname,libggml-cpu.so.0"])
}

fn ours(more: &str) -> Vec<u8> {
    let source = format!("void {}(void) {{}} void ggml_backend_cpu_reg(void) {{}} {more}", stand_in::MARKER);
    library(&source, &["-Wl,-soname,a-name-that-has-room-for-any-other"])
}

static ORIGINAL: LazyLock<Vec<u8>> = LazyLock::new(|| theirs(1));
static NEWER: LazyLock<Vec<u8>> = LazyLock::new(|| theirs(2));
static OURS: LazyLock<Vec<u8>> = LazyLock::new(|| ours("void ggml_fat_api(void) {}"));
static OLD_STAND_IN: LazyLock<Vec<u8>> = LazyLock::new(|| binary::renamed(&ours(""), NAME).unwrap());

/// A folder with a ggml, whose CPU backend has a second name outside it.
struct Scene {
    root: tempfile::TempDir,
    folder: PathBuf,
    file: PathBuf,
}

impl Scene {
    fn new() -> Self {
        // Flushing to a disk would take most of the time.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let folder = root.path().join("lib");
        let scene = Self { file: folder.join(NAME), folder, root };
        fs::create_dir(&scene.folder).and_then(|()| fs::write(scene.base(), "base")).unwrap();
        fs::write(&scene.file, &*ORIGINAL)
            .and_then(|()| fs::hard_link(&scene.file, scene.root.path().join("other")))
            .unwrap();
        scene
    }

    /// As the first release left it.
    fn switched_by_an_earlier_release() -> Self {
        let scene = Self::new();
        let journal =
            serde_json::json!({ "version": 1, "replaced": { NAME: digest::of_file(&scene.file) }, "added": [] });
        fs::rename(&scene.file, kept(&scene.file)).and_then(|()| fs::write(&scene.file, &*OLD_STAND_IN)).unwrap();
        fs::create_dir_all(stand_in::variants(&scene.folder)).unwrap();
        fs::write(stand_in::variants(&scene.folder).join("libggml-cpu-x64.so"), "variant").unwrap();
        fs::write(Journal::path(&scene.folder), journal.to_string()).unwrap();
        scene
    }

    fn switched() -> Self {
        let scene = Self::new();
        scene.switch().unwrap();
        scene
    }

    fn base(&self) -> PathBuf {
        self.folder.join("libggml-base.so.0")
    }

    fn added(&self) -> PathBuf {
        self.folder.join(added_name("blas"))
    }

    /// What `use` does.
    fn switch(&self) -> Result<()> {
        let (folder, replaced, added) = (Folder::lock(&self.folder)?, [self.file.clone()], [self.added()]);
        folder.mend(false)?;
        Traces::of(&self.folder)?.plan(&replaced, &added, &OURS)?;
        folder.switch(&replaced, &added, &OURS, &self.base())
    }

    fn undo(&self) -> Result<Vec<Change>> {
        Folder::lock(&self.folder)?.undo(false)
    }

    /// Every file, with its content.
    fn state(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let entries = walkdir::WalkDir::new(&self.folder).min_depth(1).sort_by_file_name().into_iter().flatten();
        entries.map(|entry| (entry.path().into(), fs::read(entry.path()).unwrap_or_default())).collect()
    }

    #[track_caller]
    fn undoes_to(&self, content: &[u8]) -> Vec<Change> {
        let changes = self.undo().unwrap();
        assert!(self.state() == [(self.base(), b"base".into()), (self.file.clone(), content.into())], "{changes:?}");
        changes
    }

    #[track_caller]
    fn refuses(&self, words: &str) {
        let (before, error) = (self.state(), self.undo().unwrap_err().to_string());
        assert!(error.contains(words) && self.state() == before, "{error}");
    }
}

/// Puts a new file in a file's place, as a package manager does.
fn overwrite(file: &Path, content: &[u8]) {
    remove(file).unwrap();
    fs::write(file, content).unwrap();
}

/// Takes a file's content, and gives what is left of it.
type Harm = fn(&[u8]) -> Option<Vec<u8>>;

const HARMS: [Harm; 6] = [
    |_| None,
    |_| Some(Vec::new()),
    |bytes| Some(bytes[..bytes.len() / 2].into()),
    |bytes| Some(bytes[..bytes.len().saturating_sub(1)].into()),
    |bytes| Some(vec![0; bytes.len()]),
    |bytes| Some([&bytes[..bytes.len() / 4], &vec![0; bytes.len() - bytes.len() / 4]].concat()),
];

fn harm(file: &Path, how: usize) {
    let content = fs::read(file).unwrap_or_default();
    if file.parent().unwrap().is_dir() {
        remove(file).unwrap();
        HARMS[how](&content).inspect(|left| fs::write(file, left).unwrap());
    }
}

#[test]
fn the_original_comes_back_whichever_two_of_our_files_are_harmed_before_whichever_command() {
    let files: [fn(&Scene) -> PathBuf; 4] =
        [|it| it.file.clone(), Scene::added, |it| Journal::path(&it.folder), |it| it.folder.join(stand_in::FOLDER)];
    let harms = || (0..files.len()).flat_map(|file| (0..HARMS.len()).map(move |how| (file, how)));
    // Each kind of harm to each file, alone and with the loss of each other file.
    for (first, second) in harms().flat_map(|first| (0..=files.len()).map(move |second| (first, second))) {
        for (is_old, switches) in [(false, false), (false, true), (true, false), (true, true)] {
            let scene = if is_old { Scene::switched_by_an_earlier_release() } else { Scene::switched() };
            harm(&files[first.0](&scene), first.1);
            files.get(second).inspect(|file| harm(&file(&scene), 0));
            if switches {
                scene.switch().unwrap();
                assert!(Traces::of(&scene.folder).unwrap().are_intact() && !stand_in::variants(&scene.folder).exists());
            }
            scene.undoes_to(&ORIGINAL);
        }
    }
}

#[test]
fn restored_is_said_only_of_a_file_whose_hash_was_checked() {
    let scene = Scene::switched();
    harm(&Journal::path(&scene.folder), 0);
    assert_eq!(scene.undoes_to(&ORIGINAL)[0], Change::Restore(scene.file.clone()));
    scene.switch().unwrap();
    harm(&Journal::path(&scene.folder), 2);
    harm(&scene.file, 2);
    assert_eq!(scene.undoes_to(&ORIGINAL)[0], Change::Recover(scene.file.clone()));
}

#[test]
fn with_a_harmed_or_lost_original_nothing_is_undone_and_ours_never_becomes_the_original() {
    for (how, make) in
        (0..HARMS.len()).flat_map(|how| [Scene::switched, Scene::switched_by_an_earlier_release].map(|it| (how, it)))
    {
        let (scene, words) = (make(), if how == 0 { "has no original" } else { "has changed" });
        harm(&kept(&scene.file), how);
        let left = fs::read(kept(&scene.file)).ok();
        scene.refuses(words);
        if how == 0 {
            remove(&scene.folder.join(stand_in::FOLDER)).unwrap();
            scene.refuses(words);
        }
        scene.switch().unwrap();
        scene.refuses(words);
        assert_eq!(fs::read(kept(&scene.file)).ok(), left);
    }
}

#[test]
fn a_switch_that_stopped_anywhere_can_be_finished_or_undone() {
    for (keeps, finishes) in [(false, false), (false, true), (true, false), (true, true)] {
        let scene = Scene::new();
        let folder = Folder::lock(&scene.folder).unwrap();
        folder.announce(std::slice::from_ref(&scene.file), &[scene.added()], &OURS, &scene.base()).unwrap();
        keeps.then(|| folder.keep(&scene.file).unwrap());
        drop(folder);
        finishes.then(|| scene.switch().unwrap());
        assert!(fs::read(scene.root.path().join("other")).unwrap() == *ORIGINAL);
        let before = scene.state();
        assert!(!Folder::lock(&scene.folder).unwrap().undo(true).unwrap().is_empty() && scene.state() == before);
        scene.undoes_to(&ORIGINAL);
    }
}

#[test]
fn an_upgrade_is_never_undone_even_under_a_new_name() {
    for (name, switches) in [(NAME, false), (NAME, true), ("libggml-cpu.so.0.2", false), ("libggml-cpu.so.0.2", true)] {
        let mut scene = Scene::switched();
        remove(&scene.file).unwrap();
        scene.file.set_file_name(name);
        overwrite(&scene.file, &NEWER);
        switches.then(|| scene.switch().unwrap());
        scene.undoes_to(&NEWER);
    }
}

#[test]
fn an_upgrade_that_is_cut_short_does_not_cost_the_original() {
    let scene = Scene::switched();
    overwrite(&scene.file, &NEWER[..NEWER.len() - 1]);
    scene.undoes_to(&ORIGINAL);
}

#[test]
fn an_uninstalled_program_leaves_nothing() {
    let scene = Scene::switched();
    remove(&scene.base()).and_then(|()| remove(&scene.file)).unwrap();
    assert!(Traces::of(&scene.folder).unwrap().are_abandoned());
    scene.undo().unwrap();
    assert_eq!(scene.state(), []);
}

#[test]
fn a_later_journal_is_refused_and_one_that_was_edited_is_read() {
    let scene = Scene::switched_by_an_earlier_release();
    let (path, outside) = (Journal::path(&scene.folder), scene.root.path().join("other"));
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.replace("\"version\":1", "\"version\":2")).unwrap();
    scene.refuses("a later ggml-fat");
    fs::write(&path, format!("\u{feff}{}\r\n", text.replace("\"replaced\":{", "\"replaced\":{\"../other\":\"0\",")))
        .unwrap();
    assert_eq!(scene.undoes_to(&ORIGINAL)[0], Change::Restore(scene.file.clone()));
    assert!(outside.exists());
}
