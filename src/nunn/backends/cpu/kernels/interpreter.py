"""Executes a program over all the batches of an epoch, on each of several threads.

In each phase a thread executes its own part, and then steals any part that is still unclaimed.
So a thread that starts late or is preempted blocks no other, and results do not depend on which
thread executed a part.
"""

from ctypes import sizeof

from nunn.backends.cpu.kernels import (
    blocks,
    distortion,
    formulas,
    groups,
    masks,
    matmul,
    memory,
    metrics,
    optimizers,
)
from nunn.backends.cpu.kernels.ir import (
    I64,
    Record,
    Value,
    Variable,
    create_record,
    function,
    loop,
    loop_while,
    maximum,
    minimum,
    return_if,
    select,
    switch,
    when,
)
from nunn.backends.cpu.kernels.threads import (
    call_address,
    compare_exchange,
    flush_denormals,
    load_acquire,
    pause_spin,
    store_release,
)
from nunn.backends.cpu.program import (
    COMPLETED_OFFSET,
    PROGRESS_STRIDE,
    Call,
    Opcode,
    Operation,
    Part,
    Role,
    Schedule,
    Work,
)

STEAL_SPIN_COUNT = 100  # Spins before a thread steals a part.
YIELD_SPIN_COUNT = 1000  # Tens of microseconds, after which a waiting thread yields its CPU.
LINGER_YIELD_COUNT = 1000  # Yields after which an idle thread exits.

# Each opcode is implemented by the function of the same name.
MODULES = (blocks, distortion, formulas, groups, masks, matmul, memory, metrics, optimizers)
FUNCTIONS = {name: value for module in MODULES for name, value in vars(module).items()}
KERNELS = {int(opcode): function(FUNCTIONS[opcode.name.lower()]) for opcode in Opcode}


def run_program(address: Value, thread_index: Value, role: Value) -> None:
    """The entry point. Phases are numbered across calls, and a request is a range of phase
    numbers, so a thread that wakes after a request has finished finds nothing to claim."""
    call = Record(Call, address)
    begin, end = call.request, call.request + 8
    with when(role & Role.POST != 0):
        store_release(begin, load_acquire(end))
        step_count = (call.sample_count + call.batch_size - 1) // call.batch_size
        store_release(end, load_acquire(begin) + step_count * call.phase_count)
    has_request = Variable(role & Role.WORK)
    with flush_denormals():
        for _ in loop_while(lambda: has_request.value != 0):
            last = load_acquire(end)
            _run_request(call, thread_index, load_acquire(begin), last)
            has_request.value = 0
            with when(role & Role.LINGER != 0):
                has_request.value = _wait_for_counter(
                    call, end, last + 1, YIELD_SPIN_COUNT + LINGER_YIELD_COUNT
                )


@function
def _run_request(call: Record, thread_index: Value, begin: Value, end: Value) -> None:
    position, spin_count = Variable(begin), Variable(STEAL_SPIN_COUNT)
    for _ in loop_while(lambda: (position.value < end) & (load_acquire(call.stop) == 0)):
        first = position.value
        is_fused = (call.fuses_steps != 0) & ((first + 1) % call.phase_count == 0)
        last, has_stolen = minimum(first + select(is_fused, 2, 1), end), Variable(0)
        for turn in loop(call.part_count):
            part_index = (thread_index + turn) % call.part_count
            progress = call.progress + part_index * PROGRESS_STRIDE
            with when(
                _claim_part(progress, first, last, select(turn > 0, spin_count.value, 0)) != 0
            ):
                for phase in loop(first - begin, last - begin):
                    index = phase % call.phase_count * call.part_count + part_index
                    part = Record(Part, call.parts + index * sizeof(Part))
                    _run_part(call, part, part_index, phase // call.phase_count)
                store_release(progress + COMPLETED_OFFSET, last)
                has_stolen.value |= turn
        for part_index in loop(call.part_count):  # The barrier.
            completed = call.progress + part_index * PROGRESS_STRIDE + COMPLETED_OFFSET
            _wait_for_counter(call, completed, last, 2**62)
        position.value = last
        spin_count.value = select(has_stolen.value != 0, 0, STEAL_SPIN_COUNT)


@function
def _claim_part(progress: Value, first: Value, last: Value, spin_count: Value) -> Value:
    # Reading another thread's claim counter slows its next claim, so wait for completion first.
    for _ in loop(spin_count):
        return_if(load_acquire(progress + COMPLETED_OFFSET) >= last)
        pause_spin()
    return_if(load_acquire(progress) != first)
    return compare_exchange(progress, first, last).cast("zext", I64)


@function
def _wait_for_counter(call: Record, counter: Value, expected: Value, max_spins: Value) -> None:
    """Return 1 when `counter` reaches `expected`, or 0 after `max_spins` or a stop request."""
    for spin in loop(max_spins):
        return_if(load_acquire(counter) >= expected, 1)
        pause_spin()
        with when(spin >= YIELD_SPIN_COUNT):
            return_if(load_acquire(call.stop) != 0)
            call_address(call.yield_function)


@function
def _run_part(call: Record, part: Record, part_index: Value, step: Value) -> None:
    position = step * call.batch_size
    batch_size = minimum(call.sample_count - position, call.batch_size)
    block_step = step % call.block_step_count
    block_row = block_step * call.batch_size
    block_size = minimum(
        call.sample_count - position + block_row, call.block_step_count * call.batch_size
    )
    block = create_record(
        Work,
        step=step - block_step,
        step_count=call.block_step_count,
        position=position - block_row,
        row_count=block_size,
        is_first=1,
    )
    due = select(block_step == 0, Schedule.BLOCK_START, 0) | Schedule.EVERY_STEP
    due |= select(block_row + batch_size == block_size, Schedule.BLOCK_END, 0)
    due |= select(position + batch_size == call.sample_count, Schedule.EPOCH_END, 0)

    begin, end, chunk_size = Variable(0), Variable(batch_size), Variable(batch_size)
    with when(part.chunk_size != 0):
        begin.value, end.value = (batch_size * (part_index + i) // call.part_count for i in (0, 1))
        chunk_size.value = part.chunk_size
    # An empty shard is executed once too, to clear its gradient.
    for row in loop(begin.value, maximum(end.value, begin.value + 1), chunk_size.value):
        batch = create_record(
            Work,
            step=step,
            step_count=1,
            batch_size=batch_size,
            position=position + row,
            row_count=minimum(end.value - row, chunk_size.value),
            block_row=block_row,
            is_first=select(row == begin.value, 1, 0),
        )
        for index in loop(part.begin, part.end):
            op = Record(Operation, call.operations + index * sizeof(Operation))
            with when(op.schedule & due != 0):
                is_block = op.schedule & (Schedule.BLOCK_START | Schedule.BLOCK_END) != 0
                work = Record(Work, select(is_block, block.base, batch.base))
                for kernel in switch(op.opcode, KERNELS):
                    kernel(op, call, work)
        return_if(load_acquire(call.stop) != 0)
