//! The guests' stand-in for ssh: `rsh [OPTION]... HOST COMMAND...`, and its server, `rsh --serve`.
//!
//! It has no authentication: the guests' network reaches nothing but the guests. Each stream has a connection of its
//! own, so TCP supplies the framing, the back-pressure and the end of file, also when the client dies.
//!
//! ```text
//! client                              server
//!   command, NUL      -- control -->
//!                     <-- control --    a fresh port (2 bytes)
//!   0, then stdin     -- that port ->   bash -c command
//!   1 and 2           -- that port ->
//!                     <-------------    stdout and stderr
//!                     <-- control --    exit status (1 byte)
//! ```

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, Stdio};
use std::{env, thread};

const PORT: u16 = 514;
/// The status with which ssh reports a failure of its own.
const FAILED: u8 = 255;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let result = match without_options(&arguments) {
        _ if arguments == ["--serve"] => serve(),
        [host, command @ ..] if !command.is_empty() => call(&host.to_string_lossy(), &command.join(OsStr::new(" ")))
            .map_err(|error| io::Error::other(format!("{}: {error}", host.display()))),
        _ => Err(io::Error::other("usage: rsh [OPTION]... HOST COMMAND...")),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("rsh: {error}");
        FAILED
    }))
}

/// Skips ssh's options, none of which means anything here.
fn without_options(mut arguments: &[OsString]) -> &[OsString] {
    loop {
        arguments = match arguments {
            [option, _, rest @ ..] if matches!(option.as_bytes(), [b'-', b'o' | b'p' | b'l' | b'i' | b'F']) => rest,
            [option, rest @ ..] if option.as_bytes().starts_with(b"-") => rest,
            _ => return arguments,
        }
    }
}

/// Copies until either side ends, then closes both, which is how the neighbours learn of it.
fn pump(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 1 << 16];
    loop {
        match from.read(&mut buffer) {
            Ok(len @ 1..) if to.write_all(&buffer[..len]).is_ok() => {}
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

fn read_bytes<const N: usize>(mut from: &TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map_err(|_| io::Error::other("the connection was lost"))?;
    Ok(bytes)
}

/// Bypasses the line buffer of `io::stdout`, which would hold binary messages back.
fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn call(host: &str, command: &OsStr) -> io::Result<u8> {
    let mut control = TcpStream::connect((host, PORT))?;
    control.write_all(&[command.as_bytes(), b"\0"].concat())?;
    let address = (control.peer_addr()?.ip(), u16::from_be_bytes(read_bytes(&control)?));
    let open = |number: u8| {
        let mut stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.write_all(&[number]).map(|()| stream)
    };
    let (input, output, errors) = (open(0)?, open(1)?, open(2)?);
    let (stdout, stderr) = (unbuffered(io::stdout())?, unbuffered(io::stderr())?);
    // Never joined: the command may end without reading its input.
    thread::spawn(move || pump(io::stdin(), input));
    thread::scope(|scope| {
        scope.spawn(|| pump(errors, stderr));
        pump(output, stdout);
    });
    read_bytes(&control).map(|[status]| status)
}

fn serve() -> io::Result<u8> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT))?;
    println!("listening");
    loop {
        let (control, _) = listener.accept()?;
        thread::spawn(move || answer(control).inspect_err(|error| eprintln!("rsh: {error}")));
    }
}

fn answer(mut control: TcpStream) -> io::Result<()> {
    let mut command = Vec::new();
    BufReader::new(&control).read_until(0, &mut command)?;
    let command = command.strip_suffix(b"\0").ok_or(ErrorKind::UnexpectedEof)?;
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    control.write_all(&listener.local_addr()?.port().to_be_bytes())?;
    let accept = || {
        let (stream, _) = listener.accept()?;
        stream.set_nodelay(true)?;
        read_bytes(&stream).map(|[number]| (number, stream))
    };
    // A lossy link can reorder the connections.
    let mut streams = [accept()?, accept()?, accept()?];
    streams.sort_by_key(|(number, _)| *number);
    let [(_, input), (_, output), (_, errors)] = streams;

    // As under sshd, the command starts at home, in a group of its own, with none of the client's environment.
    let mut child = Command::new("/bin/bash")
        .arg("-c")
        .arg(OsStr::from_bytes(command))
        .current_dir(env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()))
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((stdin, stdout), stderr) = pipes.expect("all three are piped");
    thread::spawn(move || pump(input, stdin));
    thread::spawn(move || pump(stdout, output));
    thread::spawn(move || pump(stderr, errors));
    let status = child.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    control.write_all(&[code.map_or(FAILED, |code| code as u8)])
}
