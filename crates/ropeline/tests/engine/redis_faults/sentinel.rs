//! A primary found through Sentinel.

use testbed::{Port, Redis, Sentinel, wait_until};

use super::{Node, RECOVERY};

/// A node that has charged Ada once, which the replica knows.
fn replicated(group: &Sentinel) -> Node {
    let node = Node::on(&group.url());
    assert_eq!(node.charge("ada"), Some(1));
    wait_until("the replica has the counter", || group.replica.query::<u64>(&["DBSIZE"]) == 1);
    node
}

fn wait_until_replica_is_named(group: &Sentinel) {
    wait_until("Sentinel names the new primary", || {
        let (_, port): (String, u16) =
            group.sentinel.query(&["SENTINEL", "get-master-addr-by-name", Sentinel::MASTER]);
        port == group.replica.address().port()
    });
}

#[test]
fn a_killed_primary_is_followed_by_its_replica_with_its_counters() {
    let mut group = Sentinel::start();
    let node = replicated(&group);
    group.primary.kill();
    node.assert_nobody_waits("ada");
    wait_until_replica_is_named(&group);
    node.assert_recovers();
    assert_eq!(node.charge("ada"), Some(2));
}

#[test]
fn a_planned_failover_is_followed_while_the_old_primary_still_takes_writes() {
    let group = Sentinel::start();
    let node = replicated(&group);
    group.sentinel.command(&["SENTINEL", "FAILOVER", Sentinel::MASTER]);
    wait_until_replica_is_named(&group);
    let took = wait_until("calls go to the new primary", || {
        node.charge("bob");
        group.replica.query::<u64>(&["DBSIZE"]) == 2
    });
    assert!(took < RECOVERY, "{took:?}");
    assert_eq!((node.charge("ada"), node.store.errors()), (Some(2), 0));
}

#[test]
fn sentinels_that_are_down_or_frozen_cost_nothing() {
    let (mut group, dead, frozen) = (Sentinel::start(), Port::free(), Redis::start());
    frozen.freeze();
    let first = format!("://{},{},", dead.address(), frozen.address());
    let node = Node::on(&group.url().replace("://", &first));
    node.assert_recovers();
    group.sentinel.kill();
    let mut used = 0;
    wait_until("Sentinel has been missed for a while", || {
        used += 1;
        assert_eq!(node.charge("ada"), Some(used));
        used == 60
    });
}

#[test]
fn a_wrong_name_or_password_for_sentinel_is_named() {
    let group = Sentinel::start();
    assert!(Node::on(&format!("{}x", group.url())).refusal("ada").contains("no primary of that name"));
    group.sentinel.command(&["ACL", "SETUSER", "default", "resetpass", ">hunter2"]);
    assert!(Node::on(&group.url()).refusal("ada").contains("NOAUTH"));
    assert_eq!(Node::on(&format!("{}?sentinel_password=hunter2", group.url())).charge("ada"), Some(1));
}
