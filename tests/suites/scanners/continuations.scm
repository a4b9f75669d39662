(use-modules (ice-9 threads))

;; `sort` is written in C, so each level adds frames to the machine's stack.
(define (nest levels work)
  (if (zero? levels)
      (work)
      (let ((result #f))
        (sort (vector 2 1) (lambda (a b) (set! result (or result (nest (- levels 1) work))) (< a b)))
        result)))

(define turns 0)
(define again (nest 20 (lambda () (call/cc (lambda (continuation) (gc) continuation)))))
(set! turns (+ turns 1))
(display turns)
(if (< turns 5) (again again))

(define (churn) (gc) (length (map number->string (iota 100000))))
(display (nest 30 churn))
(display (join-thread (call-with-new-thread (lambda () (nest 10 churn)))))
