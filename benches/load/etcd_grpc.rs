//! etcd's conditional put over gRPC: create the key if it has never been created, else read it.

use std::net::SocketAddr;

use crate::{
    Load,
    client::{MOST_CALLS, Sample, new_key, repeat},
};

/// A length-delimited protobuf field of under 128 bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn transaction(key: &[u8]) -> Vec<u8> {
    let never_created = [&[0x10, 1][..], &field(3, key), &[0x28, 0]].concat();
    let (put, range) = (field(2, &[field(1, key), field(2, b"holder")].concat()), field(1, &field(1, key)));
    let message = [field(1, &never_created), field(2, &put), field(3, &range)].concat();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat()
}

async fn claim(client: &h2::client::SendRequest<bytes::Bytes>, key: &str) -> bool {
    let request = http::Request::post("http://etcd/etcdserverpb.KV/Txn").header("content-type", "application/grpc");
    let (response, mut stream) =
        client.clone().ready().await.unwrap().send_request(request.body(()).unwrap(), false).unwrap();
    stream.send_data(transaction(key.as_bytes()).into(), true).unwrap();
    let mut body = response.await.unwrap().into_body();
    let message = body.data().await.unwrap().unwrap();
    body.flow_control().release_capacity(message.len()).unwrap();
    assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "0");
    // `succeeded` follows the frame's five bytes and the header field.
    message[7 + usize::from(message[6])..].starts_with(&[0x10, 1])
}

/// The callers share one connection, as gRPC clients do.
pub async fn drive(server: SocketAddr, load: Load) -> Sample {
    let socket = tokio::net::TcpStream::connect(server).await.unwrap();
    socket.set_nodelay(true).unwrap();
    let (client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    assert!(claim(&client, "held").await);
    let caller = |_| {
        let client = client.clone();
        async move || {
            let wins = load != Load::Storm;
            assert_eq!(claim(&client, &if wins { new_key() } else { "held".into() }).await, wins);
        }
    };
    repeat((0..load.connections()).map(caller).collect(), crate::length(), MOST_CALLS).await
}
