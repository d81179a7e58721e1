//! `ganger submit`, and the request that it shares with `run`.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use ganger_api::SubmitQuery;
use ganger_client::{Client, SubmitRequest};
use ganger_jobfile::Purpose;
use ganger_spec::{JobSpec, Name};

use super::job_options::{JobOptions, TaskOptions};
use crate::{
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, out},
    submission::{files, files::Documents, request, snapshot},
};

/// The name of the task that a command becomes.
const MAIN_TASK: &str = "main";
/// How much of a script is searched for Slurm's directives, which are at its top.
const DIRECTIVES_WITHIN: u64 = 8192;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Job files, manifests, batch scripts, or folders; - is standard input
    #[arg(
        id = "file",
        value_name = "FILE",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    pub files: Vec<PathBuf>,
    /// A program and its arguments, run without a shell
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
    #[command(flatten)]
    manifests: files::ManifestOptions,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    task: TaskOptions,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        for job in client.submit(&self.into_request(client).await?).await? {
            format.print(&job, |job| job.id.to_string())?;
        }
        Ok(Exit::SUCCESS)
    }
}

impl Args {
    /// Reads and checks the jobs, and applies the queues and the like that came with them.
    pub async fn into_request(self, client: &Client) -> Result<SubmitRequest> {
        let from_command = self.files.is_empty();
        let Documents { mut jobs, apply } = if from_command {
            Documents {
                jobs: vec![job_of_command(self.command, self.task)?],
                ..Documents::default()
            }
        } else {
            let setting = self.job.add_to(self.manifests.read_options(Purpose::Submit));
            files::read_with_scripts(client, setting, &self.files, self.job.shrink).await?
        };
        if jobs.len() > 1 && self.job.name.is_some() {
            return Err(Error::input(format!("--name cannot name all {} jobs", jobs.len())));
        }
        for job in &mut jobs {
            self.job.apply_to(job);
            if from_command {
                start_container_in_workdir(job);
            }
            validate(job, from_command)?;
            self.job.warn_of_what_still_holds(job);
        }
        note_rewritten_paths(&jobs);
        if self.job.shrink {
            shrink(client, &mut jobs).await?;
        }
        let snapshot = match &self.job.snapshot {
            Some(revision) => Some(snapshot::take(revision.as_deref())?),
            None => None,
        };
        let digest = snapshot.as_ref().map(|packed| packed.digest);
        request::prepare_server(client);
        request::apply(client, apply).await?;
        Ok(SubmitRequest {
            submit: request::for_jobs(client, jobs, digest)?,
            query: SubmitQuery::default(),
            snapshot: snapshot.map(|packed| packed.bytes.into()),
        })
    }
}

/// Replacing text is a guess at what is a path, so whoever sees a wrong one should know why.
fn note_rewritten_paths(jobs: &[JobSpec]) {
    let on_host = jobs.iter().filter(|job| job.on_host);
    let paths: BTreeSet<_> = on_host.flat_map(ganger_local::rewritten_paths).collect();
    if !paths.is_empty() {
        out::note(format_args!(
            "ganger: on the host, these mount paths become real ones in commands, variables and \
             files such as ConfigMaps, but not in Secrets: {}",
            out::harmless(&Vec::from_iter(paths).join(", "))
        ));
    }
}

/// Fits the jobs to the node that has the most CPUs.
async fn shrink(client: &Client, jobs: &mut [JobSpec]) -> Result<()> {
    let has_template = |job: &&JobSpec| {
        job.kubernetes.is_some() || job.tasks.values().any(|task| task.kubernetes.is_some())
    };
    if let Some(job) = jobs.iter().find(has_template)
        && client.cluster_namespace().await?.is_some()
    {
        return Err(Error::input(format!(
            "--shrink cannot shrink {}: on Kubernetes its pod templates are used as they are",
            job.name
        )));
    }
    let nodes = client.nodes().await?;
    let rooms = nodes.iter().map(|node| (node.room(), &node.labels));
    let largest = rooms.max_by_key(|(room, _)| (room.cpu, room.memory));
    let (room, labels) =
        largest.ok_or_else(|| Error::failed("--shrink: there is no node to fit"))?;
    let mut notes = BTreeSet::new();
    for job in jobs {
        let changes = job.shrink_to(&room, labels);
        let note = format!("ganger: {} is shrunk to fit: {}", job.name, changes.join(", "));
        // The elements of a batch script's array are alike.
        if !changes.is_empty() && notes.insert(note.clone()) {
            out::note(note);
        }
    }
    Ok(())
}

/// A script that is run as a command is only a program, and its directives are comments.
fn warn_of_directives(command: &[String]) {
    // The script is the program, or the first argument of its interpreter.
    for word in command.iter().take(2).filter(|word| Path::new(word).is_file()) {
        let mut head = Vec::new();
        let _ =
            File::open(word).and_then(|file| file.take(DIRECTIVES_WITHIN).read_to_end(&mut head));
        if head.starts_with(b"#!") && ganger_slurm::has_directives(&head) {
            out::warn(format_args!(
                "the #SBATCH lines of {word} count only if it is given as a file, without `--`"
            ));
        }
    }
}

fn job_of_command(command: Vec<String>, options: TaskOptions) -> Result<JobSpec> {
    warn_of_directives(&command);
    let program = command.first().and_then(|path| path.rsplit('/').next());
    let name = Name::resembling(program.unwrap_or_default());
    let task = (Name::resembling(MAIN_TASK), options.into_task(command)?);
    Ok(JobSpec::new(name, [task].into()))
}

/// A job's `workdir` is on the host. Beside `--image`, `--workdir` can only mean the container's.
fn start_container_in_workdir(job: &mut JobSpec) {
    if job.needs_containers() {
        job.tasks[0].workdir = job.workdir.take();
    }
}

fn validate(job: &JobSpec, from_command: bool) -> Result<()> {
    let mut problems = ganger_spec::validate(job);
    if from_command {
        // Whoever typed a command wrote no `tasks.main`.
        for path in problems.iter_mut().map(|problem| &mut problem.path.0) {
            if path.len() > 2 && path[0] == "tasks" {
                path.drain(..2);
            }
        }
    }
    let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
    if lines.is_empty() { Ok(()) } else { Err(Error::input(lines.join("\n"))) }
}
