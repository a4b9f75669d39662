//! Clients for the memcached workload. They run in this process, so their time is not the server's.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use weavec_compare::invocation::Invocation;

/// The server takes a free port, and names it in this file.
pub const PORT_FILE: &str = "memcached.port";
pub const ENVIRONMENT: &[(&str, &str)] = &[("MEMCACHED_PORT_FILENAME", PORT_FILE)];
/// `--user` counts only if root starts it. The memory is enough that nothing is evicted.
pub const ARGUMENTS: &[&str] = &[
    "--listen=127.0.0.1",
    "--port=-1",
    "--threads=4",
    "--memory-limit=256",
    "--user=root",
];

const PATIENCE: Duration = Duration::from_secs(60);
const CLIENTS: u64 = 8;
const KEYS_PER_CLIENT: usize = 8_000;
const PAGES_PER_CLIENT: usize = 1_500;
const KEYS_PER_PAGE: usize = 24;

pub fn load(server: &Invocation) -> Result<()> {
    let folder = server.folder.as_deref().unwrap_or(Path::new("."));
    let port = take_port(&folder.join(PORT_FILE))?;
    thread::scope(|scope| {
        let clients = (0..CLIENTS).map(|number| scope.spawn(move || client(port, number)));
        let mut clients = Vec::from_iter(clients).into_iter();
        clients.try_for_each(|client| client.join().expect("a client does not panic"))
    })
}

fn take_port(file: &Path) -> Result<u16> {
    let start = Instant::now();
    while !file.exists() {
        ensure!(start.elapsed() < PATIENCE, "the server named no port");
        thread::sleep(Duration::from_millis(2));
    }
    let text = fs::read_to_string(file)?;
    fs::remove_file(file)?;
    let port = text.trim().strip_prefix("TCP INET: ");
    Ok(port.context("the port file names no port")?.parse()?)
}

/// Acts as a web application: fetches a page's keys at once, then stores those that were missing,
/// and one that has changed.
fn client(port: u16, number: u64) -> Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut answers = BufReader::new(stream.try_clone()?);
    let mut random = Rng::with_seed(number);
    // A letter and a length stand for each value, as our size is the floor of any later child's.
    let mut stored: Vec<Option<(u8, usize)>> = vec![None; KEYS_PER_CLIENT];
    let name = |key: usize| format!("user:{number}:fragment:{key}");
    let mut request = Vec::new();
    for _ in 0..PAGES_PER_CLIENT {
        let keys = [(); KEYS_PER_PAGE].map(|()| {
            let ceiling = KEYS_PER_CLIENT >> random.u32(0..4);
            random.usize(0..ceiling)
        });
        write!(request, "get {}\r\n", keys.map(name).join(" "))?;
        stream.write_all(&request)?;
        request.clear();

        for key in keys {
            if let Some((letter, length)) = stored[key] {
                let value = &vec![letter; length];
                let heading = format!("VALUE {} 0 {}\r\n", name(key), value.len());
                expect(&mut answers, &[heading.as_bytes(), value, b"\r\n"].concat())?;
            }
        }
        expect(&mut answers, b"END\r\n")?;

        for key in keys {
            if stored[key].is_none() || key == keys[0] {
                let size = 16 << random.u32(0..6);
                let value = vec![random.alphanumeric() as u8; random.usize(size..2 * size)];
                write!(request, "set {} 0 0 {} noreply\r\n", name(key), value.len())?;
                request.extend([&value[..], b"\r\n"].concat());
                stored[key] = Some((value[0], value.len()));
            }
        }
    }
    Ok(())
}

fn expect(answers: &mut impl BufRead, expected: &[u8]) -> Result<()> {
    let mut answer = Vec::new();
    let mut answers = answers.take(expected.len() as u64);
    answers.read_to_end(&mut answer)?;
    ensure!(
        answer == expected,
        "a wrong answer: {}",
        answer.escape_ascii()
    );
    Ok(())
}
