//! Starts a pane's program. iTerm2 takes only a command line, which it splits and expands by its
//! own rules, and no folder. So it runs tandem with the real words encoded, and tandem runs those.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use percent_encoding::percent_decode;

use crate::problem::Problem;
use crate::team::panes::NewPane;
use crate::team::panes::pane::encode;

const FLAG: &str = "__pane";

pub(super) fn command_line(tandem: &Path, new: &NewPane) -> Result<String> {
    let is_plain = |path: &&str| !path.contains(|c: char| c.is_control() || "\"\\$".contains(c));
    let path = tandem.to_str().filter(is_plain).with_context(|| {
        Problem::invalid(format!("iTerm2 cannot run {}", tandem.display()))
            .advise("move it to a path without \", \\ or $")
    })?;
    let words = std::iter::once(new.folder.as_os_str()).chain(new.argv.iter().map(AsRef::as_ref));
    let words: Vec<&[u8]> = words.map(OsStr::as_bytes).collect();
    Ok(format!("\"{path}\" {FLAG} {}", encode(&words.join(&0))))
}

/// If iTerm2 started this process, becomes the pane's program or returns why it could not.
pub fn launch_if_asked() -> Option<anyhow::Error> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == FLAG)?;
    let decoded: Vec<u8> = percent_decode(args.next().unwrap_or_default().as_bytes()).collect();
    let words: Vec<OsString> =
        decoded.split(|&byte| byte == 0).map(|word| OsString::from_vec(word.to_vec())).collect();
    let [folder, program, args @ ..] = &words[..] else {
        return Some(anyhow!(
            Problem::invalid(format!("{FLAG} is for tandem's own use"))
                .advise("see `tandem --help`")
        ));
    };
    let error = Command::new(program).args(args).current_dir(folder).env("PWD", folder).exec();
    Some(anyhow!(error).context(format!(
        "cannot run {} in {}",
        program.display(),
        folder.display()
    )))
}
