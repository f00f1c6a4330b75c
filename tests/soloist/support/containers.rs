//! Podman with storage of its own and a base image made on the spot, so that no registry is needed.

use std::{fs, path::PathBuf, process::Command};

use super::{World, servers::run};

pub const BASE: &str = "localhost/busybox";

pub struct Podman {
    pub environment: Vec<(String, String)>,
    folder: PathBuf,
}

impl Podman {
    pub fn start(world: &World) -> Self {
        let folder = world.path("podman");
        let at = |name: &str| folder.join(name).display().to_string();
        fs::create_dir_all(at("image/bin")).unwrap();
        let storage = format!("[storage]\ndriver = 'vfs'\ngraphroot = '{}'\nrunroot = '{}'", at("graph"), at("run"));
        let limits = "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']";
        let engine = format!(
            "{limits}\n[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\ntmp_dir = '{}'",
            at("tmp")
        );
        fs::write(at("storage.conf"), storage).and(fs::write(at("containers.conf"), engine)).unwrap();
        let environment = vec![
            ("CONTAINERS_STORAGE_CONF".into(), at("storage.conf")),
            ("CONTAINERS_CONF".into(), at("containers.conf")),
        ];
        let image = "cp /bin/busybox bin && for name in $(bin/busybox --list); do ln -s busybox bin/$name; done; tar -cf ../image.tar .";
        run(Command::new("sh").args(["-c", image]).current_dir(at("image")));
        let archive = at("image.tar");
        let this = Self { environment, folder };
        run(this.command().args(["import", "--change", "ENV=PATH=/bin", &archive, BASE]));
        this
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("podman");
        command.envs(self.environment.iter().cloned()).current_dir(&self.folder);
        command
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        let _ = self.command().args(["unpause", "--all"]).output();
        let _ = self.command().args(["rm", "--all", "--force", "--time=0"]).output();
    }
}
