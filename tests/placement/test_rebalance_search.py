"""The order of moves where VMs are in each other's way."""

import time

from plugins.module_utils.placement.rebalance.board import Board, Cohort, Layout, Piece, Policy, Route
from plugins.module_utils.placement.rebalance.sequence import find_steps
from plugins.module_utils.placement.solver.problem import Spot


def board_of(free, *vms):
    """Each VM is its size, its host, and the hosts where it is welcome."""
    pieces = []
    for number, (size, host, welcome) in enumerate(vms):
        routes = {Spot(0, n, 0, n): Route(((("cpu", n), size),), replaces=False) for n in welcome}
        pieces.append(
            Piece(Cohort(f"g{number}", routes), Spot(0, host, 0, host), ((("cpu", host), size),), host in welcome)
        )
    policies = {piece.cohort.group: Policy("any", 1) for piece in pieces}
    return Board(pieces, {("cpu", host): amount for host, amount in enumerate(free)}, policies)


def moves_of(board, most=None):
    steps, layout = find_steps(board, most, time.monotonic() + 600), Layout(board)
    for step in steps:
        assert layout.admits(step)
        layout.take(step)
    return [(step.piece, step.spot.host) for step in steps]


def test_a_chain_is_moved_from_its_far_end():
    assert moves_of(board_of([0, 0, 1], (1, 0, [1]), (1, 1, [1, 2]))) == [(1, 2), (0, 1)]


def test_a_swap_with_no_room_to_pass_is_not_begun():
    assert moves_of(board_of([0, 0], (1, 0, [1]), (1, 1, [0]))) == []


def test_a_third_vm_steps_aside_for_a_swap():
    board = board_of([0, 0, 1], (1, 0, [1]), (1, 1, [0]), (1, 1, [1, 2]))
    assert moves_of(board) == [(2, 2), (0, 1), (1, 0)]
    assert moves_of(board, most=1) == []
