//! Images of programs built here, as there may be no registry to build from.

use std::{fs, path::Path};

use serde_json::json;

use super::rig::control_cluster;
use crate::harness::Sandbox;

/// The image has the program in `/bin`, its libraries, and BusyBox as `sh`.
pub fn load(g: &Sandbox, name: &str, program: &Path) {
    fs::create_dir_all(g.path("root/bin")).unwrap();
    fs::copy(program, g.path("root/bin").join(program.file_name().unwrap())).unwrap();
    let script = r#"set -e
        strip root/bin/*
        for file in $(ldd root/bin/* | grep -o '/[^ ]*'); do cp --parents -L "$file" root; done
        cp /bin/busybox root/bin/sh
        chmod -R a+rX root && tar -C root -cf layer.tar . && sha256sum layer.tar | cut -c -64"#;
    let digest = g.spawn_script(script).finish().exits(0).text().trim().to_owned();
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let layers = json!({"type": "layers", "diff_ids": [format!("sha256:{digest}")]});
    g.write("config.json", json!({"os": "linux", "architecture": architecture, "config": {"Env": ["PATH=/bin"]}, "rootfs": layers}).to_string());
    g.write("manifest.json", json!([{"Config": "config.json", "RepoTags": [format!("{name}:latest")], "Layers": ["layer.tar"]}]).to_string());
    g.spawn_script("tar -cf image.tar layer.tar config.json manifest.json").finish().exits(0);
    control_cluster("load", g.path("image.tar").to_str().unwrap());
}
