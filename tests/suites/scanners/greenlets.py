from greenlet import getcurrent, greenlet


def nest(levels, work):
    # `sorted` is written in C, so each level adds frames to the machine's stack.
    sorted([levels], key=lambda n: nest(n - 1, work) if n else work())


def worker(number):
    child = greenlet(worker) if number % 4 else None
    while True:
        nest(number, lambda: getcurrent().parent.switch(number))
        if child:
            nest(3, lambda: print(child.switch(number - 1)))


workers = [greenlet(worker) for _ in range(12)]
for turn in range(5):
    for number, each in enumerate(workers):
        nest((number * 5 + turn) % 9, lambda: print(each.switch(number)))
