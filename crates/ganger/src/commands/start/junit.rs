//! `run --junit`: a suite for each job, and a case for each replica.

use std::{fmt::Write as _, fs::File, io::Write, path::PathBuf};

use ganger_api::{JobDetail, Replica, ReplicaState, ReplicasQuery};
use ganger_client::{Client, LARGEST_PAGE};

use crate::{
    error::{Error, Result},
    view::words,
};

/// A report file that is yet to be written. If it never is, it is deleted.
pub struct Report {
    path: PathBuf,
    file: File,
}

impl Report {
    /// Call this before the work, so that a bad path costs none and no stale report stays.
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::create(&path)
            .map_err(|error| Error::input(format!("cannot write {}: {error}", path.display())))?;
        Ok(Self { path, file })
    }

    pub async fn write(mut self, client: &Client, jobs: &[JobDetail]) -> Result<()> {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for detail in jobs {
            xml += &suite(client, detail).await?;
        }
        let written = self.file.write_all((xml + "</testsuites>\n").as_bytes());
        written.map_err(|error| {
            Error::failed(format!("cannot write {}: {error}", self.path.display()))
        })
    }
}

/// An empty file is no XML, and would fail whoever reads reports for the wrong reason.
impl Drop for Report {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

async fn suite(client: &Client, detail: &JobDetail) -> Result<String> {
    let job = &detail.job;
    let counts = job.replicas;
    let time = words::duration(job.started_at, job.ended_at).unwrap_or_default().as_secs_f64();
    let mut xml = format!(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{time:.3}\">\n",
        escape(job.name.as_str()),
        counts.total,
        counts.failed,
        counts.cancelled,
        counts.skipped
    );
    let mut query = ReplicasQuery { limit: Some(LARGEST_PAGE), ..ReplicasQuery::default() };
    loop {
        let page = client.replicas(&job.id.into(), &query).await?;
        for replica in &page.replicas {
            xml += &case(detail, replica);
        }
        query.from = page.next;
        if query.from.is_none() {
            return Ok(xml + "  </testsuite>\n");
        }
    }
}

fn case(detail: &JobDetail, replica: &Replica) -> String {
    let Replica { task, index, item, state, latest, .. } = replica;
    let is_alone =
        detail.tasks.iter().any(|other| other.name == *task && other.replicas.total == 1);
    let mut name = words::replica(task, *index, is_alone);
    if let Some(item) = item {
        name += &format!(" {item}");
    }
    let class = format!("{}.{task}", detail.job.name);
    let time = latest.duration_seconds.unwrap_or(0.0);
    let mut xml = format!(
        "    <testcase classname=\"{}\" name=\"{}\" time=\"{time:.3}\">",
        escape(&class),
        escape(&name)
    );
    let element = match state {
        ReplicaState::Succeeded => None,
        ReplicaState::Failed => Some("failure"),
        ReplicaState::Skipped => Some("skipped"),
        _ => Some("error"),
    };
    if let Some(element) = element {
        let failure = detail
            .failures
            .iter()
            .find(|failure| failure.replica.task == *task && failure.replica.index == *index);
        let lines = failure.map(|failure| failure.last_lines.join("\n")).unwrap_or_default();
        let message = escape(latest.why.message.as_deref().unwrap_or_default());
        let _ = write!(xml, "<{element} message=\"{message}\">{}</{element}>", escape(&lines));
    }
    xml + "</testcase>\n"
}

/// XML cannot hold most control characters even as references, so those are spelt out.
fn escape(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        match c {
            '<' | '>' | '&' | '"' | '\n' | '\t' => _ = write!(safe, "&#{};", u32::from(c)),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => safe.extend(c.escape_default()),
            _ => safe.push(c),
        }
    }
    safe
}
