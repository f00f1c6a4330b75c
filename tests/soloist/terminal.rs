//! The command of `soloist run` has the caller's streams, terminal and signals, and still dies with its lease.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{Read, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::OpenOptionsExt, process::CommandExt},
    },
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use nix::{
    fcntl::OFlag,
    libc,
    pty::{grantpt, posix_openpt, ptsname_r, unlockpt},
    sys::{
        signal::Signal,
        termios::{Termios, tcgetattr},
    },
    unistd::setsid,
};

use crate::support::{
    replica::{Output, PROGRAM},
    world::SHORT_LEASE,
    *,
};

struct Caller {
    server: Replica,
    world: World,
}

impl Caller {
    async fn new() -> Self {
        let world = World::new();
        Self { server: world.replica(SHORT_LEASE).await, world }
    }

    /// With no terminal, also when the tests have one.
    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.world.folder.path()).stdin(Stdio::null());
        command.env("SOLOIST_URL", self.server.url()).env("GPG_TTY", "/dev/the-callers");
        // SAFETY: setsid is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        command
    }

    fn run(&self, script: &str) -> Command {
        self.command(PROGRAM, &["run", "shop", "--", "bash", "-c", script])
    }

    /// A shell with job control, in which `$RUN` runs `script`.
    fn shell(&self, line: &str, script: &str) -> Command {
        fs::write(self.world.path("script.sh"), script).unwrap();
        let mut shell = self.command("dash", &["-mc", line]);
        shell.env("RUN", format!("{PROGRAM} run shop -- bash script.sh"));
        shell
    }

    async fn line(&self, file: &str) -> String {
        until(file, async || self.world.lines(file).pop()).await
    }

    async fn log(&self) -> String {
        let deployment = self.server.list("/v1/apps/shop/deployments").await.remove(0);
        self.server.read(&deployment, "/log").await.text
    }
}

/// A process with a terminal of its own.
struct Window {
    process: Process,
    master: File,
    device: File,
    modes: Termios,
    screen: String,
}

impl Window {
    fn open(mut command: Command) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname_r(&master).unwrap();
        let device = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap();
        let [input, output, error] = [(); 3].map(|()| device.try_clone().unwrap());
        // SAFETY: ioctl is async-signal-safe, and TIOCSCTTY takes a number.
        unsafe { command.pre_exec(|| Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?)) };
        // SAFETY: so is signal. A job in the background, as the tests may be, passes on that it ignores SIGINT.
        unsafe {
            command.pre_exec(|| {
                Ok(nix::sys::signal::signal(Signal::SIGINT, nix::sys::signal::SigHandler::SigDfl).map(drop)?)
            })
        };
        resize(&device, 31, 101);
        let modes = tcgetattr(&device).unwrap();
        let process = Process::spawn(command.stdin(input).stdout(output).stderr(error));
        Self { process, master: OwnedFd::from(master).into(), device, modes, screen: String::new() }
    }

    async fn shows(&mut self, text: &str) {
        until(&format!("the terminal shows {text:?}"), async || {
            let _ = self.master.read_to_string(&mut self.screen);
            self.screen.contains(text)
        })
        .await;
    }

    fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    fn has_its_modes(&self) -> bool {
        tcgetattr(&self.device).unwrap() == self.modes
    }

    async fn exits(&mut self, code: i32) {
        assert_eq!(self.process.exit().await.code(), Some(code), "{}", self.screen);
        assert!(self.has_its_modes());
    }
}

fn resize(terminal: &File, rows: u16, columns: u16) {
    // SAFETY: the descriptor is open, and a `winsize` is four `u16`.
    assert_eq!(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &[rows, columns, 0, 0]) }, 0);
}

#[actix::test]
async fn a_command_has_the_callers_folder_variables_input_and_arguments() {
    let caller = Caller::new().await;
    let mut run = caller.run(r#"cat; printf '%s|' "$PWD" "$SOLOIST_URL" "${SOLOIST_PARAM_OLD-}" "$SOLOIST_APP" "$@""#);
    run.args(["bash", "--", "", "--help"]).arg(OsStr::from_bytes(b"\xff"));
    fs::write(caller.world.path("input"), b"\0\xfe\r\n").unwrap();
    run.env("SOLOIST_PARAM_OLD", "stale")
        .env("SOLOIST_APP", "stale")
        .stdin(File::open(caller.world.path("input")).unwrap());
    let known = format!("{}|{}||shop|--||--help|", caller.world.folder.path().display(), caller.server.url());
    assert_eq!(run.output().unwrap().stdout, [b"\0\xfe\r\n", known.as_bytes(), b"\xff|"].concat());
}

#[actix::test]
async fn output_is_shown_as_written_and_logged_masked_with_the_streams_apart() {
    let caller = Caller::new().await;
    let mut run = caller.run(
        r"printf hun; sleep 0.1; echo between >&2; sleep 0.1; echo ter2
        for n in {10..59}; do echo ::add-mask::added-$n; echo added-$n >&2; done",
    );
    run.env("MY_TOKEN", "hunter2");
    let Output { out, err, .. } = Output::of(run).await.exits(0);
    assert!(out.starts_with("hunter2\n::add-mask::added-10\n") && !out.contains("between"), "{out}");
    assert!(err.contains("between\nadded-10\n") && !err.contains("hun"), "{err}");
    let log = caller.log().await;
    assert!(log.contains("between\n***\n") && !log.contains("hun") && !log.contains("added"), "{log}");
}

#[actix::test]
async fn streams_that_go_to_one_place_keep_their_order() {
    let caller = Caller::new().await;
    let shell = caller.shell("set +m; $RUN 2>&1", "for n in {1..500}; do echo o$n; echo e$n >&2; done");
    let expected: String = (1..=500).map(|n| format!("o{n}\ne{n}\n")).collect();
    assert!(Output::of(shell).await.exits(0).out.contains(&expected));
}

#[actix::test]
async fn the_status_is_the_commands_own() {
    let caller = Caller::new().await;
    for (script, status) in [("exit 3", 3), ("kill -USR1 $$", 138), ("kill -40 $$", 168)] {
        Output::of(caller.run(script)).await.exits(status);
    }
    for (program, status) in [("./missing", 127), ("/etc/passwd", 126)] {
        Output::of(caller.command(PROGRAM, &["run", "shop", "--", program])).await.exits(status);
    }
    let mut run = Process::spawn(&mut caller.run("trap 'exit 9' TERM; echo $$ >pid; sleep 60 & wait"));
    caller.line("pid").await;
    run.signal(Signal::SIGTERM);
    assert_eq!(run.exit().await.code(), Some(9));
}

#[actix::test]
async fn a_stalled_reader_holds_up_the_command_and_not_its_lease() {
    let caller = Caller::new().await;
    let mut run = Process::spawn(caller.run("echo $$ >pid; seq 500000; touch done").stdout(Stdio::piped()));
    let command = caller.line("pid").await;
    pause(4000).await;
    assert!(is_running(&command) && !caller.world.path("done").exists());
    let out = std::io::read_to_string(run.0.stdout.take().unwrap()).unwrap();
    assert!(out == (1..=500_000).map(|n| format!("{n}\n")).collect::<String>());
    assert!(run.exit().await.success());
}

#[actix::test]
async fn a_stalled_reader_does_not_hold_up_a_stop() {
    let caller = Caller::new().await;
    let mut run = Process::spawn(caller.run("echo $$ >pid; exec yes").stdout(Stdio::piped()));
    caller.line("pid").await;
    pause(300).await;
    run.signal(Signal::SIGTERM);
    assert_eq!(run.exit().await.code(), Some(143));
}

#[actix::test]
async fn a_reader_that_leaves_does_not_end_the_command() {
    let caller = Caller::new().await;
    let mut run = Process::spawn(caller.run("seq 50000 && echo the end").stdout(Stdio::piped()));
    drop(run.0.stdout.take());
    assert!(run.exit().await.success());
    assert!(caller.log().await.contains("50000\nthe end\n"));
}

#[actix::test]
async fn all_that_a_killed_or_frozen_caller_started_is_dead_before_the_lease_ends() {
    for (signal, has_terminal) in
        [Signal::SIGKILL, Signal::SIGSTOP].into_iter().flat_map(|signal| [(signal, false), (signal, true)])
    {
        let caller = Caller::new().await;
        let mut run = caller.run("trap '' TERM HUP; setsid sleep 60 & echo $$ $! >pids; wait");
        let (mut process, _terminal) = if has_terminal {
            let window = Window::open(run);
            (window.process, Some(window.master))
        } else {
            (Process::spawn(&mut run), None)
        };
        let (ids, began) = (caller.line("pids").await, Instant::now());
        process.signal(signal);
        until("they are dead", async || !ids.split(' ').any(is_running)).await;
        assert!(began.elapsed() < Duration::from_secs(3), "{signal}");
    }
}

#[actix::test]
async fn prompts_colours_and_the_windows_size_work_at_a_terminal() {
    let caller = Caller::new().await;
    let mut window = Window::open(caller.run(
        r#"[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && [ $GPG_TTY = $(tty) ] && printf '\e[32mgreen\e[0m\n'; stty size
        read -p 'Name: ' name; read -sp 'Password: ' password; echo "got $name ${#password}"
        until [ "$(stty size)" = '40 120' ]; do sleep 0.02; done; stty -opost; printf 'down\nhere'"#,
    ));
    window.shows("\x1b[32mgreen\x1b[0m\r\n31 101\r\nName: ").await;
    window.press("adx\x7fa\r");
    window.shows("Password: ").await;
    window.press("hunter2\r");
    window.shows("Password: got ada 7\r\n").await;
    resize(&window.device, 40, 120);
    window.shows("down\nhere").await;
    window.exits(0).await;
    let log = caller.log().await;
    assert!(log.contains("green\n31 101\n") && !log.contains("hunter2"), "{log}");
}

#[actix::test]
async fn a_command_whose_streams_are_redirected_can_still_ask_at_the_terminal() {
    let caller = Caller::new().await;
    let script = r#"read -sp 'Password: ' password </dev/tty 2>/dev/tty; echo "$(cat) $password""#;
    let mut window = Window::open(caller.shell("echo piped | $RUN >out 2>err", script));
    window.shows("Password: ").await;
    window.press("hunter2\r");
    window.exits(0).await;
    assert_eq!(caller.world.lines("out"), ["piped hunter2"]);
    assert_eq!(caller.log().await, "piped hunter2\n", "the prompt is not logged");
}

#[actix::test]
async fn ctrl_c_stops_the_command_and_the_calling_script_and_restores_the_terminal() {
    let caller = Caller::new().await;
    let script = "trap 'echo cleaned up; exit 7' TERM; stty raw; echo ready; sleep 60 & wait";
    let mut window = Window::open(caller.shell("exec bash -c \"$RUN; touch next\"", script));
    window.shows("ready").await;
    window.press("\x03");
    window.shows("cleaned up").await;
    window.shows("was cancelled").await;
    assert!(!window.process.exit().await.success() && window.has_its_modes() && !caller.world.path("next").exists());
}

#[actix::test]
async fn ctrl_z_is_refused_and_a_second_ctrl_c_kills() {
    let caller = Caller::new().await;
    let script = "trap '' TERM; read -p 'Name: ' name; echo got $name; sleep 600";
    let mut window = Window::open(caller.command(PROGRAM, &["run", "shop", "--grace=10m", "--", "bash", "-c", script]));
    window.shows("Name: ").await;
    window.press("\x1a");
    window.shows("cannot be suspended").await;
    window.press("ada\r");
    window.shows("got ada").await;
    window.press("\x1c");
    window.shows("Ctrl-C kills it now").await;
    window.press("\x03");
    window.shows("was cancelled").await;
}

#[actix::test]
async fn a_background_job_leaves_the_terminal_alone_until_it_comes_forward() {
    let caller = Caller::new().await;
    let script = "echo ready; until [ -e typed ]; do sleep 0.02; done; read -p 'Name: ' name; echo got $name";
    let mut window = Window::open(caller.shell("$RUN & read line; echo $line >typed; read line; fg", script));
    window.shows("ready\r\n").await;
    window.press("for the shell\r");
    window.shows("Name: ").await;
    assert!(window.has_its_modes() && caller.line("typed").await == "for the shell");
    window.press("\rada\r");
    window.shows("got ada").await;
    window.exits(0).await;
}

#[actix::test]
async fn at_a_terminal_a_filter_finishes_and_a_daemon_lives_on() {
    let caller = Caller::new().await;
    let mut window = Window::open(caller.run(
        r#"setsid sh -c 'until [ -e ended ]; do sleep 0.02; done; seq 99999 && seq 99999 >&2 && echo yes >alive' &
        sleep 60 & exec > >(sleep 0.1; cat); echo last line"#,
    ));
    window.shows("last line\r\n\r\n[Soloist stopped what bash left running: sleep.").await;
    window.exits(0).await;
    fs::write(caller.world.path("ended"), "").unwrap();
    caller.line("alive").await;
}
