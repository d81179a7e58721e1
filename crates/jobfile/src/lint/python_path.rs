//! A warning about a script that would drop the module by which JAX and XGBoost find their group.

use smol_str::SmolStr;

use crate::{rejection::Faults, yaml::Node};

pub fn warn(job: &Node, warnings: &mut Faults) {
    let Some(tasks) = job.get("tasks") else { return };
    for task in tasks.entries() {
        let framework = task.node.get("framework").or_else(|| job.get("framework"));
        let has_module = matches!(framework.and_then(Node::text), Some("jax" | "xgboost"));
        let run = task.node.get("run").unwrap_or(&task.node);
        if has_module && run.text().is_some_and(replaces_search_path) {
            let path: [SmolStr; 3] = ["tasks".into(), task.key.clone(), "run".into()];
            let message = "with PYTHONPATH replaced, each rank would train alone; \
                           write `PYTHONPATH=FOLDER:$PYTHONPATH`";
            warnings.add(run.at, &path, message);
        }
    }
}

fn replaces_search_path(script: &str) -> bool {
    let mut values = script.split("PYTHONPATH=").skip(1);
    values.any(|rest| !rest.lines().next().unwrap_or_default().contains("PYTHONPATH"))
}
