//! What a trigger may change of a stored job.

use ganger_spec::{Command, Env, JobSpec, Reference, validate};

use crate::{Refusal, refuse};

#[derive(Debug, Clone, Default)]
pub struct Parameters {
    pub args: Vec<String>,
    pub env: Env,
}

impl Parameters {
    /// Arguments reach their program as words of their own, never as part of a script.
    pub(super) fn apply_to(self, job: &mut JobSpec) -> Result<(), Refusal> {
        let (is_alone, mut is_taken) = (job.tasks.len() == 1, self.args.is_empty());
        let words = |words: &[String]| Command::verbatim(words.to_vec()).words().to_vec();

        for task in job.tasks.values_mut() {
            for (name, value) in &self.env {
                task.env.entry(name.clone()).and_modify(|own| *own = Reference::escape(value));
            }
            match &mut task.run {
                _ if self.args.is_empty() || task.kubernetes.is_some() => continue,
                Command::Shell(script) => {
                    let shell =
                        task.shell.as_ref().or(job.shell.as_ref()).map_or("sh", String::as_str);
                    let mut all: Vec<_> = shell.split_whitespace().map(String::from).collect();
                    all.extend(["-c".into(), script.clone(), job.name.to_string()]);
                    task.run = Command::Argv([words(&all), words(&self.args)].concat());
                }
                Command::Argv(_) if !is_alone => continue,
                Command::Argv(own) if own.is_empty() => task.args.extend(words(&self.args)),
                Command::Argv(own) => own.extend(words(&self.args)),
            }
            is_taken = true;
        }
        job.env.extend(self.env);
        match validate(job).first() {
            _ if !is_taken => {
                refuse("none of its tasks can take arguments; give them as variables")
            }
            Some(problem) => refuse(problem.to_string()),
            None => Ok(()),
        }
    }
}
