//! Gathers the reports of all processes in a run.

use std::fs::Permissions;
use std::io::{self, Write, stderr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;
use weavec_reports::{Report, deduplicate};

/// The file that every process appends to.
pub struct Inbox(NamedTempFile);

impl Inbox {
    /// Only those who are told its name can find it, so a process may change its user.
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        let file = tempfile::Builder::new()
            .rand_bytes(24)
            .tempfile_in(folder)?;
        (file.as_file()).set_permissions(Permissions::from_mode(0o622))?;
        Ok(Self(file))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn reports(&self) -> Result<Vec<Report>, String> {
        let reports = weavec_reports::read(self.path());
        (reports.map(deduplicate)).map_err(|error| format!("cannot read the reports: {error}"))
    }
}

/// Reports from processes other than `program` are shown whole, as their parent may have hidden them.
pub fn show(reports: &[Report], program: u32) {
    let mut text = String::new();
    for report in reports.iter().filter(|it| it.pid != program) {
        text += &format!("weavec-run: from a child process:\n{report}\n");
    }
    let plural = if reports.len() == 1 { "" } else { "s" };
    text += &format!("weavec-run: {} distinct error{plural}\n", reports.len());
    for report in reports {
        text += &format!("  {} × {}\n", report.count, report.summary());
    }
    // With nowhere to say it, the status still tells.
    _ = stderr().write_all(text.as_bytes());
}
