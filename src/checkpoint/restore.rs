//! Takes changes back, and keeps those that were made since.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::expiry;
use super::manifest::{Manifest, identity};
use super::repository::{Changes, LINK, Repository, Version};
use super::scan::UNFINISHED;
use crate::platform::entries;

#[derive(Default)]
pub struct Plan {
    /// The checkpoint of the files as they are.
    pub present: String,
    steps: BTreeMap<PathBuf, Step>,
    /// Later edits to these would be lost.
    pub overlapping: BTreeSet<PathBuf>,
    /// What stands in these places would have to go, and is no part of the changes.
    pub blocked: BTreeSet<PathBuf>,
    /// A checkpoint has left these out, so they stay as they are.
    pub unknown: BTreeSet<PathBuf>,
    pub has_head_moved: bool,
}

struct Step {
    now: Option<Version>,
    wanted: Option<Version>,
    /// It tells which folders there were.
    then: Rc<Manifest>,
}

impl Plan {
    /// Each file that it changes, and whether that exists before and after.
    pub fn files(&self) -> impl Iterator<Item = (&Path, [bool; 2])> {
        self.changing().map(|(path, step)| (&**path, [step.now.is_some(), step.wanted.is_some()]))
    }

    fn changing(&self) -> impl Iterator<Item = (&PathBuf, &Step)> {
        self.steps.iter().filter(|(_, step)| step.now != step.wanted)
    }

    fn deletes(&self, path: &Path) -> bool {
        self.steps.get(path).is_some_and(|step| step.wanted.is_none())
    }

    fn empties(&self, folder: &Path, path: &Path) -> bool {
        let place = folder.join(path);
        if !place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            return self.deletes(path) || path.ends_with(UNFINISHED);
        }
        entries(place)
            .all(|it| self.empties(folder, &path.join(it.file_name().unwrap_or_default())))
    }

    fn obstacle<'a>(&self, folder: &Path, path: &'a Path) -> Option<&'a Path> {
        let is_folder =
            |path: &Path| folder.join(path).symlink_metadata().ok().map(|it| it.is_dir());
        // Whatever seems to lie behind a link is elsewhere.
        match path.ancestors().skip(1).filter(|it| is_folder(it) == Some(false)).last() {
            Some(parent) => Some(parent).filter(|it| !self.deletes(it)),
            None => {
                Some(path).filter(|it| is_folder(it) == Some(true) && !self.empties(folder, it))
            }
        }
    }
}

/// The side that has changed, unless both have.
fn either<T: PartialEq>([now, after, before]: [T; 3]) -> Option<T> {
    if now == after { Some(before) } else { (before == after || before == now).then_some(now) }
}

impl Repository<'_> {
    /// Saves the present state, and works out how to take back each span between two checkpoints,
    /// the latest first. One with no end reaches to the present.
    pub fn plan(&self, session: &str, spans: &[(&str, Option<&str>)]) -> Result<Plan> {
        let mut all = Vec::new();
        for &(before, after) in spans {
            let after = after.map_or_else(
                || self.capture(session, &[]).map(|it| it.tree),
                |it| Ok(it.to_owned()),
            )?;
            all.push((self.changes(before, &after)?, after));
        }
        let paths = Vec::from_iter(all.iter().flat_map(|(it, _)| it.files.keys().cloned()));
        let mut plan = Plan { present: self.capture(session, &paths)?.tree, ..Plan::default() };
        let present = self.manifest(&plan.present)?;
        for (Changes { files, unknown, manifests: [then, _] }, after) in all {
            plan.has_head_moved |= !files.is_empty() && then.head != present.head;
            plan.unknown.extend(unknown);
            let (mut since, then) = (self.differences(&after, &plan.present)?, Rc::new(then));
            let left_out = BTreeSet::from_iter(then.left_out.values());
            // The turn has renamed what was ignored, so this is its only copy.
            let was_left_out = |path: &Path| {
                path.ancestors().any(|it| left_out.contains(&identity(&self.folder.join(it))))
            };
            for (path, [before, after]) in files {
                let is_there = || self.folder.join(&path).symlink_metadata().is_ok();
                if present.leaves_out(&path)
                    || (before.is_none() && is_there() && was_left_out(&path))
                {
                    plan.unknown.insert(path);
                    continue;
                }
                let now = since.remove(&path).map_or(after.clone(), |[_, now]| now);
                let so_far = plan.steps.remove(&path).map_or(now.clone(), |step| step.wanted);
                let wanted = self.without([&so_far, &after, &before])?;
                plan.overlapping.extend(wanted.is_none().then(|| path.clone()));
                plan.steps.insert(
                    path,
                    Step { now, wanted: wanted.unwrap_or(before), then: then.clone() },
                );
            }
        }
        let written = plan.changing().filter(|(_, step)| step.wanted.is_some());
        plan.blocked = written
            .filter_map(|(path, _)| plan.obstacle(&self.folder, path))
            .map(Path::to_owned)
            .collect();
        Ok(plan)
    }

    /// The first version without the change that led from the third to the second.
    fn without(&self, versions: [&Option<Version>; 3]) -> Result<Option<Option<Version>>> {
        if let Some(version) = either(versions) {
            return Ok(Some(version.clone()));
        }
        let [Some(now), Some(after), Some(before)] = versions else { return Ok(None) };
        let (modes, objects) =
            ([now, after, before].map(|it| it.mode), [now, after, before].map(|it| &*it.object));
        let Some(mode) = either(modes).filter(|_| !modes.contains(&LINK)) else { return Ok(None) };
        let object =
            either(objects).map_or_else(|| self.merge(objects), |it| Ok(Some(it.to_owned())))?;
        Ok(object.map(|object| Some(Version { object, mode })))
    }

    /// The checkpoint that the files will match once the plan is carried out.
    pub fn outcome(&self, session: &str, plan: &Plan) -> Result<String> {
        let _lock = self.lock()?;
        self.write(&expiry::owner(session), Some(&plan.present), |draft| {
            for (path, Step { now, wanted, .. }) in plan.changing() {
                now.iter().for_each(|now| draft.remove(path, now.mode));
                wanted.iter().for_each(|wanted| draft.add(path, wanted));
            }
            Ok(())
        })
    }

    pub fn carry_out(&self, plan: &Plan) -> Result<()> {
        if plan.steps.is_empty() { Ok(()) } else { self.apply(&self.folder, plan) }
    }

    /// Gives another folder the files of a checkpoint, in place of its own.
    pub fn copy_to(&self, tree: &str, folder: &Path) -> Result<()> {
        let (mut plan, then) = (Plan::default(), Rc::new(self.manifest(tree)?));
        let own = self
            .scan(folder, &[], &Default::default())?
            .files
            .into_iter()
            .filter(|(path, _)| !then.leaves_out(path));
        let unread = Some(Version { object: String::new(), mode: 0 });
        plan.steps.extend(own.map(|(path, _)| {
            (path, Step { now: unread.clone(), wanted: None, then: then.clone() })
        }));
        for (path, [_, wanted]) in self.differences(&self.empty_tree()?, tree)? {
            plan.steps.insert(path, Step { now: None, wanted, then: then.clone() });
        }
        self.apply(folder, &plan)
    }

    /// Each file changes in one step, so after a kill it is as it was or as it should be.
    fn apply(&self, folder: &Path, plan: &Plan) -> Result<()> {
        for (path, _) in plan.changing().filter(|(_, step)| step.wanted.is_none()) {
            #[cfg(test)]
            crate::platform::crash::step();
            let path = folder.join(path);
            fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        for (path, Step { then, wanted, .. }) in &plan.steps {
            let _ = fs::remove_file(folder.join(path).with_file_name(UNFINISHED));
            let new = path
                .ancestors()
                .skip(1)
                .take_while(|it| wanted.is_none() && !then.folders.contains_key(*it));
            // Only an empty one goes.
            new.for_each(|it| drop(fs::remove_dir(folder.join(it))));
        }
        let written = Vec::from_iter(
            plan.changing()
                .filter_map(|(path, step)| Some((path, step.wanted.as_ref()?, &step.then))),
        );
        self.read(written.iter().map(|(_, version, _)| &*version.object), |at, content| {
            let (path, version, then) = written[at];
            let place = folder.join(path);
            make_parents(folder, path, then)
                .and_then(|()| write(&place, content, version.mode))
                .with_context(|| format!("cannot write to {}", place.display()))
        })
    }
}

fn make_parents(folder: &Path, path: &Path, then: &Manifest) -> io::Result<()> {
    let missing =
        Vec::from_iter(path.ancestors().skip(1).take_while(|it| !folder.join(it).is_dir()));
    missing.into_iter().rev().try_for_each(|parent| {
        let (place, mode) =
            (folder.join(parent), then.folders.get(parent).map_or(0o755, |it| it | 0o700));
        DirBuilder::new().mode(mode).create(&place)?;
        fs::set_permissions(place, Permissions::from_mode(mode))
    })
}

fn write(place: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let draft = place.with_file_name(UNFINISHED);
    if mode == LINK {
        std::os::unix::fs::symlink(OsStr::from_bytes(content), &draft)?;
    } else {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(content)?;
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    #[cfg(test)]
    crate::platform::crash::step();
    remove_empty(place);
    fs::rename(draft, place)
}

/// Removes a folder that holds nothing but folders.
fn remove_empty(place: &Path) {
    if place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        entries(place).for_each(|inner| remove_empty(&inner));
        let _ = fs::remove_dir(place);
    }
}
